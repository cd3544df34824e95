// What a full run measures, and where.
import { once } from 'node:events';
import { join } from 'node:path';
import { killChild, spawnChild } from '../scripts/redis-server.mjs';
import { ROOT } from '../scripts/run.mjs';
import { startCluster, startReplicated, startSingle } from '../test/support/deployments.mjs';
import { LATEST_RELEASE, OURS, PEERS } from './contestants.mjs';
import { GROWTH } from './growth.mjs';

const direct = (redis) => ({ redis, setup: { ports: redis.servers.map(({ port }) => port) }, stop: redis.stop });

/** Each starts a deployment, and gives the `setup` by which contestants reach it. */
export const PASSES = {
  loopback: async () => direct(await startSingle()),
  async delayed() {
    const redis = await startSingle();
    const proxy = spawnChild(process.execPath, [join(ROOT, 'bench/delay.mjs'), redis.servers[0].port]);
    const setup = { ports: [Number(await once(proxy.stdout, 'data'))] };
    return { redis, setup, stop: () => Promise.all([killChild(proxy), redis.stop()]) };
  },
  cluster: async () => direct(await startCluster()),
  async replica() {
    const redis = await startReplicated();
    return { ...direct(redis), setup: { ports: [redis.servers[0].port], hasReplica: true } };
  },
  growth: async () => direct(await startSingle()),
};

export const PUBLISHED_NODE = 24;
const OLDEST_NODE = 20;

const LIBRARIES = ['redlock', 'murlock', 'node-redisson', 'set-nx', 'java'];
const CACHES = ['cache-manager', 'bentocache'];
const WITH_RELEASE = [OURS, LATEST_RELEASE];

/**
 * The `compared` play all the `rounds`, and so do the `peers`, unless `peerRounds` is given. No target rests on the
 * `others`, so they play few.
 */
function entry(workload, pass, rounds, changes = {}) {
  const parts = [workload, ...(pass === 'loopback' ? [] : [pass])];
  const { node } = changes;
  return {
    id: [...parts, ...(node ? [`node${node}`] : [])].join('-'),
    title: [...parts, ...(node ? [`Node ${node}`] : [])].join(', ').replace('-', ' '),
    ...{ workload, pass, rounds, node: PUBLISHED_NODE },
    ...{ compared: [OURS], peers: PEERS, others: [], otherRounds: 1 },
    ...changes,
  };
}

export const PLAN = [
  entry('solo', 'loopback', 21, {
    compared: [...WITH_RELEASE, 'scripts'],
    others: ['decorator', ...LIBRARIES, 'pings'],
    otherRounds: 3,
  }),
  entry('solo', 'loopback', 11, { node: OLDEST_NODE }),
  entry('spread', 'loopback', 15, { compared: WITH_RELEASE, others: ['decorator', ...LIBRARIES], otherRounds: 3 }),
  entry('spread', 'loopback', 9, { node: OLDEST_NODE }),
  entry('hot', 'loopback', 5, { compared: WITH_RELEASE, others: [...LIBRARIES, 'no-lock'] }),
  entry('hot', 'loopback', 3, { node: OLDEST_NODE }),
  entry('sparse', 'loopback', 3),
  entry('stampede', 'loopback', 11, { compared: WITH_RELEASE, peerRounds: 3 }),
  entry('flight-stampede', 'loopback', 15, { compared: WITH_RELEASE, peerRounds: 3, others: CACHES, otherRounds: 3 }),
  entry('flight-hit', 'loopback', 9, { compared: WITH_RELEASE, others: CACHES, otherRounds: 3 }),
  entry('flight-hits', 'loopback', 9, { compared: WITH_RELEASE, others: CACHES, otherRounds: 3 }),
  entry('solo', 'delayed', 5),
  entry('hot', 'delayed', 3),
  entry('sparse', 'delayed', 5),
  entry('crowd', 'delayed', 5),
  entry('pool', 'delayed', 5),
  entry('steady', 'delayed', 3),
  entry('solo', 'cluster', 11, { compared: [...WITH_RELEASE, 'unchecked', 'sharded'] }),
  entry('spread', 'cluster', 11, { compared: [...WITH_RELEASE, 'unchecked', 'sharded'] }),
  entry('hot', 'cluster', 3),
  entry('solo', 'replica', 5),
  entry('spread', 'replica', 5),
  entry('idle', 'loopback', 1, { others: LIBRARIES }),
  entry('held', 'loopback', 1, { peers: [PEERS[0]] }),
  entry('million', 'loopback', 1, { peers: [] }),
  ...GROWTH.map(({ id, title }) => entry(id, 'growth', 1, { id: `growth-${id}`, title, peers: [] })),
];
