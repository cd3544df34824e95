import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { main, ROOT, run } from './run.mjs';

const tsc = (...args) => run(process.execPath, ['node_modules/typescript/bin/tsc', ...args]);

await main(() => {
  rmSync(join(ROOT, 'dist'), { recursive: true, force: true });
  tsc();
  tsc('--outDir', 'dist/esm', '--module', 'esnext', '--moduleResolution', 'bundler');
  writeFileSync(join(ROOT, 'dist/esm/package.json'), '{ "type": "module" }\n');
  chmodSync(join(ROOT, 'dist/esm/cli/main.js'), 0o755);
});
