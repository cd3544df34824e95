// The workloads of single flight. Each contestant gives `get(name, load)`, on Redis alone and with no local tier.
import { setTimeout as sleep } from 'node:timers/promises';
import { RELEASES } from '../scripts/builds.mjs';
import { times } from '../test/support/wait.mjs';
import { buildOf, connect, CONTESTANTS, openService, optionsFor, OURS, PEERS } from './contestants.mjs';
import { GRACE, measure, SHORT_ROUND, total, WARM_UP } from './measure.mjs';

const TTL = 60_000;
/** About 200 bytes of JSON. */
const PRODUCT = { id: 11, name: 'Kettle', price: 2500, tags: ['kitchen', 'steel'], description: 'Boils. '.repeat(18) };

const singleFlight = (build) => async (setup) => {
  const { locks } = await openService(build, optionsFor(setup));
  return (name, load) => locks.singleFlight(name, load, { ttl: TTL });
};

/** A hit is GET and JSON.parse. A miss takes the lock and looks again. */
const doubleCheck = (peer, redisOptions) => async (setup) => {
  const [withLock, redis] = [await CONTESTANTS[peer].open(setup), connect(setup, redisOptions)];
  async function fill(name, load) {
    const cached = JSON.parse(await redis.get(name));
    if (cached) return cached;
    const value = await load();
    await redis.set(name, JSON.stringify(value), 'PX', TTL);
    return value;
  }
  return async (name, load) => JSON.parse(await redis.get(name)) ?? withLock(`${name}-lock`, () => fill(name, load));
};

async function cacheManager({ ports }) {
  const [{ createCache }, { createKeyv }] = await Promise.all([import('cache-manager'), import('@keyv/redis')]);
  const cache = createCache({ stores: [createKeyv(`redis://127.0.0.1:${ports[0]}`)] });
  return (name, load) => cache.wrap(name, load, TTL);
}

async function bentocache(setup) {
  const { BentoCache, bentostore } = await import('bentocache');
  const { redisDriver } = await import('bentocache/drivers/redis');
  const redis = bentostore().useL2Layer(redisDriver({ connection: connect(setup) }));
  const cache = new BentoCache({ default: 'redis', stores: { redis } });
  return (key, factory) => cache.getOrSet({ key, factory, ttl: TTL });
}

const CACHES = {
  ...Object.fromEntries([OURS, ...RELEASES].map((name) => [name, singleFlight(buildOf(name))])),
  [PEERS[0]]: doubleCheck(PEERS[0], {}),
  [PEERS[1]]: doubleCheck(PEERS[1], { enableAutoPipelining: true }),
  'cache-manager': cacheManager,
  bentocache,
};

/** What a worker can be asked to do. */
export function cacheTasks(contestant, setup) {
  let opening;
  const open = () => (opening ??= CACHES[contestant](setup));

  async function burst(name, callers, loadTime) {
    const get = await open();
    const start = performance.now();
    let loads = 0;
    const load = () => (loads++, sleep(loadTime, PRODUCT));
    const products = await times(callers, () => get(name, load));
    const time = performance.now() - start;
    if (products.some(({ id }) => id !== PRODUCT.id)) throw new Error('wrong result');
    return { loads, time };
  }

  async function hits(name, callers, duration) {
    const get = await open();
    await get(name, () => PRODUCT);
    const miss = () => Promise.reject(new Error('a miss'));
    const end = performance.now() + duration;
    let calls = 0;
    await times(callers, async () => {
      for (; performance.now() < end; calls++) await get(name, miss);
    });
    return { calls, time: duration + performance.now() - end };
  }

  return { burst, hits };
}

const inFourProcesses = (team, task) => team.run(Array(4).fill(task), 2 * GRACE);

export const cacheStampede = {
  async warmUp({ team, name, scale }) {
    await inFourProcesses(team, ['hits', name, 32, (scale * WARM_UP) / 4]);
    const end = performance.now() + (scale * WARM_UP) / 2;
    for (let i = 0; performance.now() < end; i++) await inFourProcesses(team, ['burst', `${name}-${i}`, 10, 5]);
  },
  async round({ team, name, scale }) {
    const results = await inFourProcesses(team, ['burst', name, Math.ceil(125 * scale), 50]);
    const loads = total(results, 'loads');
    if (team.name === OURS && loads !== 1) throw new Error(`${loads} loads`);
    return { time: Math.max(...results.map(({ time }) => time)), loads };
  },
};

export function cacheHits(callers) {
  async function round(turn, duration = turn.scale * SHORT_ROUND) {
    const { results, calls, figures } = await measure(turn, [['hits', turn.name, callers, duration]], duration);
    return { ...figures, hitRate: (calls / results[0].time) * 1000 };
  }
  return { round, warmUp: (turn) => round(turn, (turn.scale * WARM_UP) / 2) };
}
