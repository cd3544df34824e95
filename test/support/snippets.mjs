// Runs the code that a page shows, so that a test of it cannot drift from it.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { ROOT } from '../../scripts/run.mjs';

/** Inside the package, so that `nestjs-redisson` resolves. Git ignores it. */
const FOLDER = join(ROOT, 'test/dist');

const compilerOptions = {
  module: 'ESNext',
  target: 'ES2022',
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
};

/** Compiles the `ts` block of a page that exports `name`, and gives its path. `edit` is for a control that breaks it. */
export function snippet(page, name, edit = (code) => code) {
  const blocks = [...readFileSync(join(ROOT, 'docs', page), 'utf8').matchAll(/^```ts\n(.*?)^```/gms)];
  const [, code] = blocks.find(([block]) => new RegExp(`^export [a-z ]+ ${name}\\b`, 'm').test(block)) ?? [];
  if (!code) throw new Error(`No block in ${page} exports ${name}.`);
  const { outputText } = ts.transpileModule(edit(code), { compilerOptions });
  const file = join(FOLDER, `${name}-${createHash('sha1').update(outputText).digest('hex')}.mjs`);
  mkdirSync(FOLDER, { recursive: true });
  // Another process may be importing it.
  writeFileSync(`${file}.${process.pid}`, outputText);
  renameSync(`${file}.${process.pid}`, file);
  return file;
}
