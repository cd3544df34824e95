import { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import { jest } from '@jest/globals';
import { settingsOf } from '../../lib/config/settings.js';
import { ConfigError, RedisUnavailableError } from '../../lib/index.js';
import { plainLock } from '../../lib/primitives/plain/lock.js';
import { slotOf } from '../../lib/redis/keys.js';
import { RedisTransport } from '../../lib/redis/transport.js';
import { adminOf, startCluster, startSingle } from '../support/deployments.mjs';
import { startFront } from '../support/front.mjs';
import { answers, oneSlot, without } from '../support/providers.mjs';
import { elapse, failureOf, times, until } from '../support/wait.mjs';
import { recorder, scenariosOn, warnings } from '../support/world.js';

const it = scenariosOn(startSingle);

/** Claims with no wait loop or watchdog above them. */
async function claimsOn(world, options = {}, deployment = world.deployment) {
  const proxy = world.proxy();
  const transport = new RedisTransport(settingsOf({ ...(await deployment.options(proxy)), ...options }), recorder);
  world.cleanups.push(() => transport.close());
  await transport.ping();
  const claim = (suffix: string | number = '') => plainLock.newClaim(transport.keyOf(`${world.name}${suffix}`));
  return { proxy, transport, claim };
}

async function frontOf(world, ...rules) {
  const front = await startFront({ route: () => world.deployment.servers[0].port, rules });
  world.cleanups.push(front.stop);
  return front;
}

const connect = (world, options) => world.client(options, { options: () => ({}) });

describe('under a backlog', () => {
  it.serial('a renewal and a release go ahead of acquires, whose leases count from when they left', async (world) => {
    const { claim } = await claimsOn(world);
    const [renewed, released] = [claim('a'), claim('b')];
    await Promise.all([renewed, released].map((each) => each.attempt(30_000, false)));
    const answeredAt = [];
    const burst = times(10_000, async (i) => {
      const answer = await claim(i).attempt(1000, false);
      answeredAt.push(performance.now());
      return answer;
    });
    await Promise.all([renewed.renew(30_000), released.release(0)]);
    expect(answeredAt.length).toBeLessThan(2000);
    expect((await burst).at(-1).sentAt).toBeGreaterThan(answeredAt[5000]);
  });

  it('an acquire that is abandoned before it leaves is never sent', async (world) => {
    const { claim } = await claimsOn(world);
    const [first, queued] = [claim('first'), claim('queued')];
    const attempts = [first, queued].map((each) => each.attempt(30_000, false));
    await queued.abandon();
    expect(await Promise.all(attempts)).toMatchObject([{ is: 'granted' }, { is: 'refused' }]);
    expect(await world.redis.keys(`*${world.name}queued*`)).toEqual([]);
  });
});

describe('a dead socket', () => {
  it('leaves a resent grant the time of its first copy', async (world) => {
    const { proxy, claim } = await claimsOn(world);
    const droppedAt = proxy.dropReplyTo('acquire').then(() => performance.now());
    const answer = await claim().attempt(30_000, false);
    expect(answer.sentAt).toBeLessThan(await droppedAt);
  });

  it('leaves a renewal time for a second try, however long responseTimeout is', async (world) => {
    const proxy = world.proxy();
    const client = await world.client({ proxy, lockWatchdogTimeout: 3000, responseTimeout: 20_000 });
    const handle = await client.getLock(world.name).lock();
    await proxy.swallowReplyTo('renew');
    await elapse(3000);
    expect(handle.signal.reason).toBeUndefined();
  });

  it('gives tryLock a second try if it had been idle', async (world) => {
    const proxy = world.proxy();
    const client = await world.client({ proxy, responseTimeout: 1000 });
    await elapse(2000);
    const swallowed = proxy.swallowReplyTo('acquire');
    expect(await client.getLock(world.name).tryLock()).not.toBeNull();
    await swallowed;
  });
});

describe('an outage', () => {
  async function strandedAcquire(world) {
    const proxy = world.proxy();
    const client = await world.client({ proxy, responseTimeout: 500, outageTimeout: 200, shutdownTimeout: 600_000 });
    const semaphore = client.getSemaphore(world.name);
    await semaphore.trySetPermits(1);
    const stranded = proxy.strand('acquire');
    const refused = failureOf(semaphore.tryAcquire());
    const deliver = await stranded;
    proxy.refuseNewConnections();
    expect(await refused).toBeInstanceOf(RedisUnavailableError);
    return { proxy, client, deliver };
  }

  it('P5: that outlasts outageTimeout still ends with a marker against the late request', async (world) => {
    const { proxy, deliver } = await strandedAcquire(world);
    await until(() => proxy.refusals >= 12);
    const markers = async () => (await world.redis.keys(`redisson_unlock_latch:{${world.name}}*`)).length;
    const before = await markers();
    proxy.heal();
    await until(async () => (await markers()) > before);
    await deliver();
    expect(await world.redis.get(world.name)).toBe('1');
  });

  it('does not let that marker hold up shutdown', async (world) => {
    const { client } = await strandedAcquire(world);
    await expect(client.shutdown()).resolves.toBeUndefined();
  });

  it('is followed by the release that it prevented', async (world) => {
    const proxy = world.proxy();
    const client = await world.client({ proxy, responseTimeout: 500, lockWatchdogTimeout: 600_000 });
    await client.getLock(world.name).withLock(() => proxy.refuse());
    await until(() => proxy.refusals >= 12);
    proxy.heal();
    await until(async () => (await world.redis.exists(world.name)) === 0);
  });

  it('is probed by one waiter at a time, and its end wakes them all', async (world) => {
    const server = await world.own(startSingle());
    const { claim } = await claimsOn(world, {}, server);
    await server.redis.config('SET', 'min-replicas-to-write', 1);
    let attempts = 0;
    const persevere = async (each) => {
      while ((attempts++, (await each.attempt(30_000, true)).is === 'outage'))
        await new Promise((retry) => each.whenReachable(retry));
    };
    const waiting = times(500, (i) => persevere(claim(i)));
    await until(() => attempts >= 510);
    expect(attempts).toBeLessThan(530);
    await server.redis.config('SET', 'min-replicas-to-write', 0);
    await waiting;
    expect(await server.redis.dbsize()).toBe(500);
  });

  it('that refuses every write fails the health check, but not start-up', async (world) => {
    const server = await world.own(startSingle());
    for (const setting of ['maxmemory', 'min-replicas-to-write']) {
      await server.redis.config('SET', setting, 1);
      const { transport } = await claimsOn(world, {}, server);
      await expect(transport.ping('writes')).rejects.toThrow(/OOM|NOREPLICAS/);
      await server.redis.config('SET', setting, 0);
      await transport.ping('writes');
    }
    expect(await server.keys('*ping*')).toEqual([]);
  });
});

describe('a server with rules of its own', () => {
  it('P9: loses nothing by refusing a shared script call in words that nobody has seen', async (world) => {
    const front = await frontOf(world);
    const client = await connect(world, { address: front.url });
    let refusals = 0;
    const rule = oneSlot('ERR computer says no');
    front.rules.push((request) => rule(request) && (refusals++, rule(request)));
    for (let round = 0; round < 2; round++)
      await times(20, (i) => client.getLock(`${world.name}${i}`).withLock(() => undefined, { waitTime: 0 }));
    expect(refusals).toBe(1);
  });

  it('is asked again on a new connection if it says that a login has expired', async (world) => {
    const front = await frontOf(world);
    const client = await connect(world, { address: front.url });
    const before = front.serverNames.length;
    const isFirstConnection = () => front.serverNames.length === before;
    front.rules.push(() => (isFirstConnection() ? { reply: new Error('NOAUTH Authentication required.') } : undefined));
    expect(await client.getLock(world.name).tryLock()).not.toBeNull();
    expect(isFirstConnection()).toBe(false);
  });

  it('draws one warning if it has replicas and no WAIT', async (world) => {
    const role = answers('role', undefined, ['master', 0, [['127.0.0.1', '1', '0']]]);
    const front = await frontOf(world, without('wait'), role);
    const client = await connect(world, { masterSlaveServersConfig: { masterAddress: front.url } });
    for (let i = 0; i < 3; i++) await client.getLock(world.name).withLock(() => undefined);
    expect(warnings.filter((line) => line.includes(`${new URL(front.url).port} does not allow WAIT`))).toHaveLength(1);
  });

  it('P13: is asked for its replicas before it has answered the grant', async (world) => {
    const { proxy, claim } = await claimsOn(world, { checkLockSyncedSlaves: true });
    await claim('first').attempt(30_000, false);
    const held = proxy.holdReplyTo(/\r\nevalsha\r\n.*\r\nrole\r\n/s);
    const attempt = claim().attempt(30_000, false);
    (await held)();
    expect(await attempt).toMatchObject({ is: 'granted' });
  });
});

describe('on a cluster', () => {
  const it = scenariosOn(startCluster).serial;

  it('the calls of one tick share a socket write for each master', async (world) => {
    const { claim } = await claimsOn(world, { checkLockSyncedSlaves: false });
    const attemptAll = (round) => times(60, (i) => claim(`${round}-${i}`).attempt(30_000, false));
    await attemptAll('warm');
    const writes = ['_write', '_writev'].map((method) => jest.spyOn(Socket.prototype, method));
    world.cleanups.push(() => writes.forEach((spy) => spy.mockRestore()));
    await attemptAll('counted');
    // The proxy passes on buffers, and the client writes text.
    const textOf = (data) => (Array.isArray(data) ? data[0].chunk : data);
    const sent = writes.flatMap(({ mock }) => mock.calls.map(([data]) => textOf(data)));
    // After a wave, even the first call to each of the three waits for the rest.
    expect(sent.filter((text) => typeof text === 'string' && text.includes('counted'))).toHaveLength(3);
  });

  it('a name is refused if its helper keys would be in another slot', async (world) => {
    const locks = await world.service();
    for (const name of ['a{b', 'a}b', 'a{}b', 'search:{}:{"page":1}'])
      await expect(locks.withLock(name, () => undefined)).rejects.toThrow(ConfigError);
    expect(await locks.withLock('}a{b}{}', () => 'taken')).toBe('taken');
  });
});

it('a moved slot takes only its own channels along', async (world) => {
  const cluster = await world.own(startCluster());
  const { transport } = await claimsOn(world, {}, { options: () => cluster.options() });
  const [moving, staying] = ['{b}', '{f}'];
  const subscribed = [];
  for (const channel of [moving, staying]) transport.watch(channel, () => subscribed.push(channel));
  await until(() => subscribed.length === 2);
  const [source, target, bystander] = cluster.servers.map((server) => adminOf(server));
  expect((await source.pubsub('CHANNELS')).sort()).toEqual([moving, staying]);

  const id = await target.cluster('MYID');
  for (const admin of [target, source, bystander]) await admin.cluster('SETSLOT', slotOf(moving), 'NODE', id);
  await until(async () => (await transport.ping(), subscribed.length > 2));
  await until(async () => (await source.pubsub('CHANNELS')).length === 1);
  expect(await target.pubsub('CHANNELS')).toEqual([moving]);
  expect(subscribed.slice(2)).toEqual([moving]);
});

it.serial('batches and contended waits work under fake timers, and after them', async (world) => {
  const [mine, theirs] = await times(2, () => world.client());
  const contend = async () => {
    await times(5, (i) => mine.getLock(`${world.name}${i}`).withLock(() => undefined));
    const held = await theirs.getLock(world.name).lock();
    expect(await mine.getLock(world.name).tryLock({ waitTime: 100 })).toBeNull();
    const waiting = mine.getLock(world.name).withLock(() => 'entered');
    await held.unlock();
    expect(await waiting).toBe('entered');
  };
  jest.useFakeTimers();
  await contend().finally(() => jest.useRealTimers());
  await contend();
});
