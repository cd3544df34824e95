// Each contestant gives `withLock(name, body)`, set up as its README shows, but told to wait without limit.
// With `permits` in the setup, that takes one of so many permits.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { loadBuild, RELEASES } from '../scripts/builds.mjs';
import { recordLoneCall, replay } from './bare-scripts.mjs';

const FOREVER = 3_600_000;
const LEASE = 30_000;

export function connect({ ports }, options = {}) {
  const nodes = ports.map((port) => ({ host: '127.0.0.1', port }));
  return nodes.length > 1 ? new Cluster(nodes, options) : new Redis({ ...nodes[0], ...options });
}

export function optionsFor({ ports, lease, hasReplica, shardedSubscriptionMode }) {
  const addresses = ports.map((port) => `redis://127.0.0.1:${port}`);
  const where =
    ports.length > 1
      ? { clusterServersConfig: { nodeAddresses: addresses, shardedSubscriptionMode } }
      : { address: addresses[0] };
  return { ...where, lockWatchdogTimeout: lease, checkLockSyncedSlaves: hasReplica };
}

export async function openService(build, options) {
  const { LockService, Redisson } = await loadBuild(build);
  const client = await Redisson.create(options);
  return { client, locks: new LockService(client) };
}

const ours = (build, changes) => async (setup) => {
  const { locks } = await openService(build, { ...optionsFor(setup), ...changes });
  const { permits } = setup;
  return permits
    ? (name, body) => locks.withPermit(name, body, { permits })
    : (name, body) => locks.withLock(name, body);
};

async function bareScripts(setup) {
  const { client, locks } = await openService('current', optionsFor(setup));
  const recording = await recordLoneCall(locks);
  await client.shutdown();
  return replay(recording, connect(setup));
}

async function oursDecorated(setup) {
  const { RedissonModule, WithLock } = await loadBuild('current');
  const { createApp } = await import('../scripts/nest-context.mjs');
  class Service {
    async run(_name, body) {
      return body();
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Service.prototype, 'run');
  WithLock((name) => name)(Service.prototype, 'run', descriptor);
  Object.defineProperty(Service.prototype, 'run', descriptor);
  const service = (await createApp([RedissonModule.forRoot(optionsFor(setup))], [Service])).get(Service);
  return (name, body) => service.run(name, body);
}

const redisSemaphore = (redisOptions) => async (setup) => {
  const { Mutex, Semaphore } = await import('redis-semaphore');
  const redis = connect(setup, redisOptions);
  // In the held workload it renews as often as we do.
  const lease = setup.lease && {
    lockTimeout: setup.lease,
    refreshInterval: setup.lease / 3,
    onLockLost: () => undefined,
  };
  const options = { acquireTimeout: FOREVER, ...lease };
  return async (name, body) => {
    const lock = setup.permits ? new Semaphore(redis, name, setup.permits, options) : new Mutex(redis, name, options);
    await lock.acquire();
    try {
      return await body();
    } finally {
      await lock.release();
    }
  };
};

async function redlock(setup) {
  const { Redlock } = await import('@sesamecare-oss/redlock');
  const { lease = LEASE } = setup;
  const locks = new Redlock([connect(setup)], { retryCount: -1, automaticExtensionThreshold: (2 * lease) / 3 });
  return (name, body) => locks.using([name], lease, async () => body());
}

async function murlock({ ports }) {
  const { MurLockModule, MurLockService } = await import('murlock');
  const { NestFactory } = await import('@nestjs/core');
  const options = {
    redisOptions: { url: `redis://127.0.0.1:${ports[0]}` },
    wait: 10,
    blocking: true,
    maxAttempts: 1,
    logLevel: 'error',
  };
  const locks = (await NestFactory.createApplicationContext(MurLockModule.forRoot(options), { logger: false })).get(
    MurLockService,
  );
  return (name, body) => locks.runWithLock(name, LEASE, body);
}

async function nodeRedisson({ ports, lease }) {
  const { Redisson } = await import('node-redisson');
  const watchdog = lease && { lockWatchdogTimeout: BigInt(lease) };
  const redisson = new Redisson({ redis: { options: { host: '127.0.0.1', port: ports[0] } }, ...watchdog });
  return async (name, body) => {
    const lock = redisson.getLock(name);
    await lock.lock();
    try {
      return await body();
    } finally {
      await lock.unlock();
    }
  };
}

function setNxLoop(setup) {
  const redis = connect(setup);
  redis.defineCommand('release', {
    numberOfKeys: 1,
    lua: "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1])",
  });
  return async (name, body) => {
    const id = randomUUID();
    while (!(await redis.set(name, id, 'PX', LEASE, 'NX'))) await sleep(100);
    try {
      return await body();
    } finally {
      await redis.release(name, id);
    }
  };
}

function twoPings(setup) {
  const redis = connect(setup);
  return async (_name, body) => {
    await redis.ping();
    await body();
    await redis.ping();
  };
}

export const OURS = 'ours';
/** This checkout's library, in each of its set-ups. */
export const CURRENT = [OURS, 'decorator', 'unchecked', 'sharded'];
export const PEERS = ['redis-semaphore', 'pipelined'];
export const LATEST_RELEASE = RELEASES.at(-1);

export const buildOf = (contestant) => (RELEASES.includes(contestant) ? contestant : 'current');

/** By the name that `--contestants` takes. Java is Bench.java, and the caches are in caches.mjs. */
export const CONTESTANTS = {
  [OURS]: { title: 'nestjs-redisson', open: ours('current') },
  decorator: { title: 'nestjs-redisson, decorator', open: oursDecorated },
  unchecked: { title: 'nestjs-redisson, no replica check', open: ours('current', { checkLockSyncedSlaves: false }) },
  sharded: {
    title: 'nestjs-redisson, sharded channels',
    open: (setup) => ours('current')({ ...setup, shardedSubscriptionMode: 'ON' }),
  },
  ...Object.fromEntries(RELEASES.map((commit) => [commit, { title: `release ${commit}`, open: ours(commit) }])),
  'redis-semaphore': { title: 'redis-semaphore', open: redisSemaphore({}) },
  pipelined: { title: 'redis-semaphore, pipelined', open: redisSemaphore({ enableAutoPipelining: true }) },
  redlock: { title: '@sesamecare-oss/redlock', open: redlock },
  murlock: { title: 'murlock', open: murlock },
  'node-redisson': { title: 'node-redisson', open: nodeRedisson },
  'set-nx': { title: 'SET NX loop', open: setNxLoop },
  java: { title: 'Java Redisson' },
  'cache-manager': { title: 'cache-manager' },
  bentocache: { title: 'bentocache' },
  scripts: { title: 'limit: the bare scripts', open: bareScripts },
  pings: { title: 'limit: two PINGs', open: twoPings },
  'no-lock': { title: 'limit: one caller, no lock', open: () => (_name, body) => body() },
};
