import { parseArgs } from 'node:util';
import { LockService, Redisson } from 'nestjs-redisson';
import { main } from '../../scripts/run.mjs';
import { startSentinel, startSingle } from '../support/deployments.mjs';
import { times, until } from '../support/wait.mjs';
import { check } from './checker.mjs';
import { Fleet } from './fleet.mjs';
import { callsIn, LOCKS, PERMITS } from './history.mjs';
import { FAULTS, wreak } from './nemesis.mjs';
import { seededRandom } from './random.mjs';
import { Store } from './store.mjs';

const PROCESSES = 4;
const LASTING = /^(redisson_unlock_latch:|redisson_lock_token:|permit$)/;

/** A killed process's queue entries and permits are cleared by the next caller, so there must be one. */
async function leftoversIn(redis) {
  const client = await Redisson.create(await redis.options());
  const locks = new LockService(client);
  const options = { waitTime: 15_000 };
  await Promise.allSettled([
    locks.withLock('fair', () => undefined, { ...options, kind: 'fair' }),
    locks.withPermit('permit', () => undefined, { ...options, permits: PERMITS }),
  ]);
  const leftovers = async () => {
    await client.getPermitExpirableSemaphore('permit').availablePermits();
    return (await redis.keys('*')).filter((key) => !LASTING.test(key));
  };
  await until(async () => (await leftovers()).length === 0, 6000).catch(() => undefined);
  return leftovers().finally(() => client.shutdown());
}

async function trial(title, { start = startSingle, faults = [], seconds, fencing = true, ...plan }) {
  const redis = await start();
  const store = new Store(fencing);
  const fleet = new Fleet(redis, store, plan);
  try {
    await times(PROCESSES, () => fleet.add());
    await until(() => store.acknowledged.length > 20, 30_000);
    const dataLosses = [];
    const struck = await wreak(faults, seconds, { fleet, redis, dataLosses, random: seededRandom(plan.seed) });
    const events = await fleet.finish();
    const { acknowledged, stored } = store;
    const found = {
      ...check({ events, killed: fleet.killed, dataLosses, acknowledged, stored, leftovers: await leftoversIn(redis) }),
      crash: fleet.crashes,
    };

    const calls = callsIn(events);
    const holds = calls.filter(({ enter }) => enter);
    const tally = (counts) =>
      Object.entries(counts)
        .map(([name, count]) => `${name} ${count}`)
        .join(', ') || 'none';
    const violations = Object.entries(found).filter(([, list]) => list.length > 0);
    console.log(`${title}
  faults:     ${tally(struck)}
  holds:      ${holds.length}, of which ${holds.filter(({ error }) => error === 'LOCK_LOST').length} were told of a loss
  writes:     ${acknowledged.length} acknowledged, ${store.refused} refused for a stale token
  violations: ${tally(Object.fromEntries(violations.map(([name, list]) => [name, list.length])))}`);
    if (plan.kinds.some((kind) => !holds.some((hold) => hold.kind === kind)))
      throw new Error('A kind was never held, so the run shows nothing.');
    return found;
  } finally {
    await fleet.close();
    await redis.stop();
  }
}

await main(async () => {
  const { values } = parseArgs({
    options: { seed: { type: 'string', default: '1' }, seconds: { type: 'string', default: '25' } },
  });
  const { seed } = values;
  if (!(Number(values.seconds) > 0)) throw new Error('--seconds must be a positive number.');
  const kinds = [...Object.keys(LOCKS), 'plain', 'read'];

  const start = () => startSentinel({ downAfter: 1500 });
  const real = await trial(`Every fault, on Sentinel (seed ${seed})`, {
    seed,
    kinds,
    start,
    faults: Object.keys(FAULTS),
    seconds: Number(values.seconds),
  });
  const violations = Object.values(real).flat();
  if (violations.length > 0) throw new Error(violations.slice(0, 20).join('\n'));

  const sabotage = (label) => ({ keyPrefix: label });
  const broken = await trial('Control: a broken lock, with a key for each process', {
    seed,
    kinds,
    sabotage,
    seconds: 0,
  });
  if (broken.overlap.length === 0) throw new Error('The checker missed a broken lock.');

  const unfenced = await trial('Control: pauses, with the store ignoring tokens', {
    seed,
    kinds: ['fenced'],
    fencing: false,
    faults: ['pause'],
    seconds: 4,
  });
  if (unfenced['lost write'].length === 0) throw new Error('The checker saw no lost write without fencing.');
  console.log('No violations, and the checker caught both controls.');
});
