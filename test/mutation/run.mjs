// Stryker needs Node 22 and many packages, so it is installed apart from the rest, on first use.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { requireFromCondaForge } from '../../scripts/redis-server.mjs';
import { main, ROOT, run } from '../../scripts/run.mjs';

const HERE = join(ROOT, 'test/mutation');

await main(() => {
  const isRecent = parseInt(process.versions.node) >= 22;
  const node = isRecent ? process.execPath : requireFromCondaForge('node-22', 'nodejs=22', 'node');
  if (!existsSync(join(HERE, 'node_modules')))
    run('npm', ['ci', '--ignore-scripts', '--loglevel=error'], { cwd: HERE });
  run(node, ['test/mutation/mutate.mjs', ...process.argv.slice(2)]);
});
