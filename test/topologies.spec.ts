import { execFileSync } from 'node:child_process';
import { LockService } from '../lib/index.js';
import { slotOf } from '../lib/redis/keys.js';
import { findRedisServer, startRedis } from '../scripts/redis-server.mjs';
import { adminOf, startCluster, startSingle, stopAll } from './support/deployments.mjs';
import { startFront } from './support/front.mjs';
import { answers, oneNodeCluster } from './support/providers.mjs';
import { times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);

const [, product, major] = /^(\w+) server v=(\d+)/.exec(execFileSync(findRedisServer(), ['--version']).toString());
const hasClusterDatabases = product === 'Valkey' && Number(major) >= 9;
if (process.env.CLUSTER_DATABASES && !hasClusterDatabases) throw new Error('This run needs Valkey 9 or later.');

const connect = (world, options) => world.client(options, { options: () => ({}) });

/** Starts to move the slot of the world's name, so that a request for a key that is not there is redirected. Gives a way to move keys. */
async function beginMigration(world, { servers }) {
  const slot = slotOf(world.name);
  const [source, target] = [0, 1].map((step) => adminOf(servers[(Math.floor(slot / 5462) + step) % 3]));
  await target.cluster('SETSLOT', slot, 'IMPORTING', await source.cluster('MYID'));
  await source.cluster('SETSLOT', slot, 'MIGRATING', await target.cluster('MYID'));
  return (keys) => source.migrate('127.0.0.1', target.options.port, '', 0, 5000, 'KEYS', ...keys);
}

describe('sentinels', () => {
  it('that were discovered stand in for the configured one, and for each other', async (world) => {
    const master = await world.own(startSingle());
    const monitor = `sentinel monitor main 127.0.0.1 ${master.servers[0].port} 2`;
    const sentinels = await times(3, () => startRedis([monitor], ['--sentinel']));
    world.cleanups.push(() => stopAll(sentinels));
    for (const sentinel of sentinels)
      await until(async () => (await adminOf(sentinel).call('sentinel', 'sentinels', 'main')).length === 2);
    const sentinelServersConfig = { masterName: 'main', sentinelAddresses: [sentinels[0].url] };
    const lock = (await connect(world, { sentinelServersConfig })).getLock(world.name);
    for (const sentinel of sentinels.slice(0, 2)) {
      await lock.withLock(() => sentinel.kill());
      await master.redis.client('KILL', 'TYPE', 'normal');
      expect(await lock.withLock(() => 'entered')).toBe('entered');
    }
  });
});

describe('a cluster node that announces no host', () => {
  async function frontWith(world, ...rules) {
    const front = await startFront({ route: () => world.deployment.servers[0].port, rules });
    world.cleanups.push(front.stop);
    return front;
  }

  it('is at the host that was dialled, in the slot map and in a redirect', async (world) => {
    const target = await frontWith(world, oneNodeCluster(''), answers('asking', undefined, 'OK'));
    const ask = ({ keys }) => (keys[0] === world.name ? { reply: new Error(`ASK 1 :${target.port}`) } : undefined);
    const source = await frontWith(world, oneNodeCluster(''), ask);
    // Node's default host would do as well, so the map is asked to show that the host was filled in.
    const announced = [];
    const natMap = (address) => void announced.push(address);
    const clusterServersConfig = { nodeAddresses: [source.url] };
    const client = await connect(world, { clusterServersConfig, redisOptions: { natMap } });
    expect(await client.getLock(world.name).isLocked()).toBe(false);
    expect(new Set(announced)).toEqual(new Set([source, target].map(({ port }) => `127.0.0.1:${port}`)));
  });

  it('is reached on a real cluster of one node', async (world) => {
    const { redis, servers } = await world.own(startSingle(['cluster-enabled yes']));
    await redis.cluster('ADDSLOTS', ...Array.from({ length: 16384 }, (_, slot) => slot));
    await until(async () => (await redis.cluster('INFO')).includes('cluster_state:ok'));
    const client = await connect(world, { clusterServersConfig: { nodeAddresses: [servers[0].url] } });
    expect(await client.getLock(world.name).withLock(() => 'entered')).toBe('entered');
  });
});

describe('a slot that is moving', () => {
  it('lets holds be renewed, before and after their keys have moved', async (world) => {
    const cluster = await world.own(startCluster());
    const locks = new LockService(await world.client({ responseTimeout: 300 }, cluster));
    const nameOf = (kind) => `{${world.name}}${kind}`;
    const handles = await Promise.all(
      ['plain', 'fenced', 'fair', 'write'].map((kind) => locks.lock(nameOf(kind), { kind })),
    );
    handles.push(await locks.resume(await locks.detach(await locks.lock(nameOf('ticket')), 60_000)));
    const move = await beginMigration(world, cluster);

    await Promise.all(handles.map((handle) => handle.extend(100_000)));
    await move(handles.map(({ name }) => name));
    await Promise.all(handles.map((handle) => handle.extend(200_000)));
    for (const { name } of handles) expect(await cluster.redis.pttl(name)).toBeGreaterThan(100_000);
  });

  for (const kind of ['plain', 'fenced', 'fair', 'write']) {
    it(`has no script of a ${kind} lock stop part-way`, async (world) => {
      const cluster = await world.own(startCluster());
      const client = await world.client({ responseTimeout: 300, outageTimeout: 0 }, cluster);
      const held = await new LockService(client).lock(world.name, { kind, holdAtLeast: 60_000 });
      const holders = await cluster.redis.hgetall(world.name);
      await beginMigration(world, cluster);

      // Half of this release would delete the key, and could not write back what is left of the holdAtLeast.
      await held.unlock();
      expect(await cluster.redis.hgetall(world.name)).toEqual(holders);
    });
  }
});

describe("a cluster's database", () => {
  const inDatabase = async (world, cluster, database) =>
    connect(world, { clusterServersConfig: { ...(await cluster.options()).clusterServersConfig, database } });

  it('fails at start-up where there is no such database', async (world) => {
    await expect(inDatabase(world, await world.own(startCluster()), 3)).rejects.toThrow(/check the database number/);
  });

  if (!hasClusterDatabases) return;

  it('holds the locks and results, on every master and during a migration', async (world) => {
    const cluster = await world.own(startCluster({ config: ['cluster-databases 4'] }));
    const [one, two, stranger] = await times(
      3,
      async (i) => new LockService(await inDatabase(world, cluster, i < 2 ? 3 : 0)),
    );
    const names = ['{b}', '{c}', '{d}'];
    const held = await one.lock(names);
    await one.singleFlight('result', () => 'mine', { ttl: 60_000 });
    for (const keyspace of await cluster.onMasters((redis) => redis.info('keyspace')))
      expect(keyspace.match(/db\d+/g)).toEqual(['db3']);
    expect([await two.tryLock(names), await stranger.isLocked(names)]).toEqual([null, false]);
    const waiting = two.withLock(names, () => two.singleFlight('result', () => 'theirs', { ttl: 60_000 }));
    await held.unlock();
    expect(await waiting).toBe('mine');

    await one.lock(world.name);
    await beginMigration(world, cluster);
    const [slot, index] = [slotOf(world.name), Math.floor(slotOf(world.name) / 5462)];
    const source = adminOf(cluster.servers[index]);
    await source.select(3);
    const keys = await source.cluster('GETKEYSINSLOT', slot, 10);
    await source.migrate('127.0.0.1', cluster.servers[(index + 1) % 3].port, '', 3, 5000, 'KEYS', ...keys);
    expect([await two.isLocked(world.name), await stranger.isLocked(world.name)]).toEqual([true, false]);
  });
});
