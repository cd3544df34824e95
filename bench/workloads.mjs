// Each workload runs one round for one team, and gives its figures.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../test/support/wait.mjs';
import { JAVA, NO_LOCK } from './contestants.mjs';

const ROUND = 1000;
const WARM_UP = 1500;
const JAVA_WARM_UP = 5000;
const IDLE_WINDOW = 1000;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const totalOf = (texts, pattern) => sum([...texts.join('\n').matchAll(pattern)].map(([, number]) => Number(number)));

const cpuOf = async (redis) =>
  totalOf(await redis.onMasters((admin) => admin.info('cpu')), /^used_cpu_(?:sys|user):([\d.]+)/gm);

/** No contestant's script calls SET while it waits, and in `solo` the figure is shown only for ours. */
const requestsTo = async (redis) =>
  totalOf(
    await redis.onMasters((admin) => admin.info('commandstats')),
    /^cmdstat_(?:eval|evalsha|set|subscribe|role|wait):calls=(\d+)/gm,
  );

/** A contended round makes too few calls for V8 or the JVM to compile anything, so each process first works alone. */
function warmUp(team, name, processes) {
  return team.run(
    Array.from({ length: processes }, (_, i) => [
      'loop',
      `${name}-warm-${i}`,
      32,
      0,
      team.name === JAVA ? JAVA_WARM_UP : WARM_UP,
    ]),
  );
}

const loop = (processes, callers, shared) => async (team, redis, name, isWarmUp) => {
  const task = ['loop', name, team.name === NO_LOCK ? 1 : callers, Number(shared), ROUND];
  const tasks = Array(team.name === NO_LOCK ? 1 : processes).fill(task);
  if (isWarmUp) await warmUp(team, name, tasks.length);
  const [cpu, requests] = [await cpuOf(redis), await requestsTo(redis)];
  const results = await team.run(tasks);
  const waits = Float64Array.from(results.flatMap((result) => result.waits)).sort();
  const counts = results.map(({ inTime }) => inTime);
  if (shared && Number(await redis.redis.get(`${name}-value`)) !== waits.length) throw new Error('lost updates');
  return {
    rate: (sum(counts) / ROUND) * 1000,
    p50: waits[Math.floor(waits.length * 0.5)],
    p99: waits[Math.floor(waits.length * 0.99)],
    share: (Math.min(...counts) * counts.length) / sum(counts),
    cpu: (((await cpuOf(redis)) - cpu) * 1e6) / waits.length,
    requests: ((await requestsTo(redis)) - requests) / waits.length,
  };
};

async function stampede(team, redis, name, isWarmUp) {
  if (isWarmUp) await warmUp(team, name, 4);
  const results = await team.run(Array(4).fill(['stampede', name, 125]));
  const loads = sum(results.map((result) => result.loads));
  if (loads !== 1) throw new Error(`${loads} loads`);
  return { time: Math.max(...results.map(({ time }) => time)) };
}

/** The holder and its waiters stay from round to round. */
async function idle(team, redis, name, isWarmUp) {
  if (isWarmUp) {
    await team.run([['occupy', name, 1]]);
    await until(async () => (await redis.keys(`*${name}*`)).length > 0);
    await team.run([
      ['occupy', name, 0],
      ['occupy', name, 1000],
    ]);
  }
  const [before, start] = [await requestsTo(redis), performance.now()];
  await sleep(IDLE_WINDOW);
  return { requestRate: (((await requestsTo(redis)) - before) * 1000) / (performance.now() - start) };
}

const single = (task, size) => async (team, redis, name) => (await team.run([[task, name, size]]))[0];

export const WORKLOADS = {
  solo: loop(1, 1, false),
  spread: loop(1, 256, false),
  hot: loop(4, 16, true),
  sparse: loop(4, 1, true),
  stampede,
  idle,
  'held 10,000': single('hold', 10_000),
  'held 100,000': single('hold', 100_000),
  'queue 10,000': single('queue', 10_000),
  'queue 100,000': single('queue', 100_000),
};
