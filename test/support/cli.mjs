import { once } from 'node:events';
import { join } from 'node:path';
import { spawnChild } from '../../scripts/redis-server.mjs';
import { ROOT } from '../../scripts/run.mjs';

/** Starts the built command line. Its output gathers in what this returns. */
export function launch(args, input = '', env = {}) {
  const child = spawnChild(process.execPath, [join(ROOT, 'dist/esm/cli/main.js'), ...args], {
    env: { ...process.env, ...env },
  });
  const run = { child, stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr']) child[stream].on('data', (chunk) => (run[stream] += chunk));
  child.stdin.end(input);
  return run;
}

export async function cli(args, input = '', env = {}) {
  const run = launch(args, input, env);
  const [code] = await once(run.child, 'close');
  return { ...run, code };
}
