// A workload has `round`, and may have `warmUp`. Each is given one team, and a round gives that team's figures.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../test/support/wait.mjs';
import { cacheHits, cacheStampede } from './caches.mjs';
import { GROWTH, growth } from './growth.mjs';
import { held } from './held.mjs';
import { GRACE, LONG_ROUND, measure, readCounters, SHORT_ROUND, total, WARM_UP } from './measure.mjs';

const STEADY_ROUND = 2000;

const warmUpTime = ({ team, scale }) => scale * WARM_UP * (team.name === 'java' ? 3 : 1);

/** One process, in which each caller has a name of its own. */
function uncontended(callers) {
  async function round(turn, duration = turn.scale * SHORT_ROUND) {
    const task = ['loop', turn.name, callers, callers, 'empty', duration];
    const { results, calls, figures } = await measure(turn, [task], duration);
    // Calls finish in waves, and cutting off the last would tell on a short round.
    return { ...figures, rate: (calls / results[0].time) * 1000 };
  }
  return { round, warmUp: (turn) => round(turn, warmUpTime(turn)) };
}

/** One name makes too few calls for V8 or the JVM to compile anything, so the processes first contend for several. */
function contendForSeveral(turn, processes, callers, body = 'counter') {
  const duration = warmUpTime(turn);
  const task = ['loop', `${turn.name}-several`, 16, callers > 1 ? 4 : 16, body, duration];
  return turn.team.run(Array(processes).fill(task), duration + GRACE);
}

/** All the callers of all the processes want one name. */
function contended(processes, callers, body = 'counter') {
  async function round(turn, duration = turn.scale * LONG_ROUND) {
    const { team, redis, name } = turn;
    const loop = (count) => ['loop', name, count, 1, body, duration];
    const tasks = team.name === 'no-lock' ? [loop(1)] : Array(processes).fill(loop(callers));
    const { results, calls, figures } = await measure(turn, tasks, duration);
    if (Number(await redis.get(`${name}-0-value`)) !== calls) throw new Error('lost updates');
    const inTime = total(results, 'inTime');
    const least = Math.min(...results.map((result) => result.inTime));
    return { ...figures, rate: (inTime / duration) * 1000, share: (least * results.length) / inTime };
  }
  async function warmUp(turn) {
    if (turn.team.name !== 'no-lock') await contendForSeveral(turn, processes, callers, body);
    await round(turn, turn.scale * SHORT_ROUND);
  }
  return { round, warmUp };
}

const steady = {
  warmUp: (turn) => contendForSeveral(turn, 4, 1),
  async round(turn) {
    const duration = turn.scale * STEADY_ROUND;
    const tasks = [0, 1, 2, 3].map((i) => ['steady', turn.name, 70 / 4, duration, 4 * turn.round + i]);
    return (await measure(turn, tasks, duration)).figures;
  },
};

async function stampedeRound({ team, name, scale }, callers = Math.ceil(125 * scale)) {
  const results = await team.run(Array(4).fill(['stampede', name, callers]), 2 * GRACE);
  const loads = total(results, 'loads');
  if (loads !== 1) throw new Error(`${loads} loads`);
  return { time: Math.max(...results.map(({ time }) => time)) };
}

const stampede = {
  round: stampedeRound,
  warmUp: (turn) => contendForSeveral(turn, 4, 125).then(() => stampedeRound(turn, 2)),
};

const idle = {
  /** The holder and its waiters stay from round to round, and would load Redis in another team's. */
  needsRedisAlone: true,
  async warmUp({ team, redis, name, scale }) {
    const occupy = (...callers) =>
      team.run(
        callers.map((count) => ['occupy', name, count]),
        GRACE,
      );
    await occupy(1, 0);
    await until(async () => (await redis.keys(`*${name}*`)).length > 0);
    await occupy(0, Math.ceil(1000 * scale));
    await sleep((scale * WARM_UP) / 2);
  },
  /** Counted by Redis, so as to cover every client. A SET inside a script counts as well. */
  async round({ masters, scale }) {
    const requests = async () => (await readCounters(masters)).callsOf('eval|evalsha|set|subscribe|role|wait');
    const [before, start] = [await requests(), performance.now()];
    await sleep(scale * LONG_ROUND);
    return { requestRate: (((await requests()) - before) * 1000) / (performance.now() - start) };
  },
};

export const WORKLOADS = {
  solo: uncontended(1),
  spread: uncontended(256),
  hot: contended(4, 16),
  sparse: contended(4, 1),
  crowd: contended(24, 1),
  pool: { ...contended(16, 4, 'job'), setup: { permits: 4 } },
  steady,
  stampede,
  'flight-stampede': cacheStampede,
  'flight-hit': cacheHits(1),
  'flight-hits': cacheHits(256),
  idle,
  held: held(100_000, 15_000),
  million: held(1_000_000, 30_000),
  ...Object.fromEntries(GROWTH.map((job) => [job.id, growth(job)])),
};
