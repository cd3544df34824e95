// Brings a fresh or edited clone to where the demo, tests and benchmark can run.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { findRedisServer } from './redis-server.mjs';
import { main, ROOT, run } from './run.mjs';

const modified = (path) => statSync(join(ROOT, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function isStale(output, sources) {
  const files = readdirSync(join(ROOT, sources), { recursive: true });
  return files.some((file) => modified(join(sources, file)) > modified(output));
}

await main(() => {
  if (!existsSync(join(ROOT, 'node_modules/.package-lock.json')))
    run('npm', ['ci', '--include=dev', '--loglevel=error']);
  if (isStale('dist/esm/package.json', 'lib')) run(process.execPath, ['scripts/build.mjs']);
  if (isStale('sample-app/dist/main.js', 'sample-app/src')) run('npx', ['nest', 'build', 'sample-app']);
  if (!(process.env.REDIS_URL && process.argv.includes('--or-redis-url'))) findRedisServer();
});
