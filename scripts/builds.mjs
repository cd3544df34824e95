// The builds that the compatibility tests, the chaos run and the benchmark can load.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { ROOT, run } from './run.mjs';

/** The released commits, oldest first. */
export const RELEASES = ['df2dd8f', '0acadfc'];

/** The root of each package, by `current` or a release's commit. All use the checkout's node_modules. */
export const BUILDS = {
  current: ROOT,
  ...Object.fromEntries(RELEASES.map((commit) => [commit, join(ROOT, '.tools', `released-${commit}`)])),
};

export const loadBuild = (build) => import(pathToFileURL(join(BUILDS[build], 'dist/esm/index.js')).href);

export const cliOf = (build) => join(BUILDS[build], 'dist/esm/cli/main.js');

/** Builds a release from this repository's history, once. */
export function buildRelease(commit) {
  if (!RELEASES.includes(commit)) throw new Error(`"${commit}" is no release. Choose from ${RELEASES.join(', ')}.`);
  const folder = BUILDS[commit];
  const writtenLast = join(folder, 'dist/esm/package.json');
  if (existsSync(writtenLast)) return;
  if (spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: ROOT }).status !== 0)
    throw new Error(
      `The released commit ${commit} is not in this clone. If it is shallow, run "git fetch --unshallow".`,
    );

  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const archive = join(folder, 'source.tar');
  run('git', ['archive', '--output', archive, commit, 'lib', 'package.json', 'tsconfig.json']);
  run('tar', ['-xf', archive, '-C', folder]);
  const asEsm = ['--outDir', join(folder, 'dist/esm'), '--module', 'esnext', '--moduleResolution', 'bundler'];
  run(process.execPath, ['node_modules/typescript/bin/tsc', '--project', folder, '--noCheck', ...asEsm]);
  writeFileSync(writtenLast, '{ "type": "module" }\n');
}
