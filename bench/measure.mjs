// What all workloads share: their times, and the counters that tell what a call cost.
import { RELEASES } from '../scripts/builds.mjs';
import { CURRENT, PEERS } from './contestants.mjs';

export const SHORT_ROUND = 200;
/** For contended workloads. Waits end with the round, so a short one would hide who starves. */
export const LONG_ROUND = 1000;
export const WARM_UP = 1000;
/** How long callers may take to finish after their time is up. */
export const GRACE = 5000;
/** Those whose requests all pass through the ioredis that the worker counts on. */
const COUNTED = [...CURRENT, ...RELEASES, ...PEERS, 'scripts'];

export const total = (results, key) => results.reduce((sum, result) => sum + result[key], 0);

export function heapUsed() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

/** Sums over the servers. `commands` counts those inside scripts too, and `cpu` is in microseconds. */
export async function readCounters(servers) {
  const text = (await Promise.all(servers.map((server) => server.info('all')))).join('\n');
  const sumOf = (field) =>
    [...text.matchAll(new RegExp(`^${field}([\\d.]+)`, 'gm'))].reduce((sum, [, number]) => sum + Number(number), 0);
  return {
    cpu: sumOf('used_cpu_(?:sys|user):') * 1e6,
    memory: sumOf('used_memory:'),
    commands: sumOf('total_commands_processed:'),
    callsOf: (commands) => sumOf(`cmdstat_(?:${commands}):calls=`),
  };
}

/** Runs tasks that each give their `calls`, and perhaps their `waits` and `turns`, and works out what a call cost. */
export async function measure({ team, masters }, tasks, duration) {
  // Connecting sends scripts of its own.
  await team.growTo(tasks.length);
  const before = await readCounters(masters);
  const results = await team.run(tasks, duration + GRACE);
  const after = await readCounters(masters);
  const calls = total(results, 'calls');
  const waits = Float64Array.from(results.flatMap((result) => result.waits ?? [])).sort();
  // Reading the counters is itself a command on each master.
  const commands = after.commands - before.commands - masters.length;
  const turns = total(results, 'turns');
  const figures = {
    p50: waits[Math.floor(waits.length * 0.5)],
    p99: waits[Math.floor(waits.length * 0.99)],
    nodeCpu: total(results, 'cpu') / calls,
    redisCpu: (after.cpu - before.cpu) / calls,
    commands: commands / calls,
    turnCommands: turns > 1 ? commands / turns : undefined,
  };
  if (COUNTED.includes(team.name)) {
    const requests = total(results, 'requests');
    const scripts = after.callsOf('eval|evalsha') - before.callsOf('eval|evalsha');
    // A few scripts can straddle the two counts.
    if (requests < 0.9 * scripts - 10) throw new Error(`counted ${requests} requests for ${scripts} scripts`);
    figures.requests = requests / calls;
  }
  return { results, calls, figures };
}
