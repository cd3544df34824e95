import { LockLostError, RedisUnavailableError } from '../lib/index.js';
import { LEASE } from './contracts/leases.js';
import { startSingle } from './support/deployments.mjs';
import { abortOf, elapse, failureOf, occupancy, times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);

async function counted(world, options = {}) {
  const proxy = world.proxy();
  const locks = await world.service({ proxy, ...options });
  proxy.requests = 0;
  return { proxy, locks };
}

describe('requests to Redis', () => {
  it('makes two for a lock, and none for re-entry', async (world) => {
    const { proxy, locks } = await counted(world);
    await locks.withLock(world.name, () => times(5, () => locks.withLock(world.name, () => undefined)));
    expect(proxy.requests).toBe(2);
  });

  it("sends a tick's operations together, and renewals too", async (world) => {
    const { proxy, locks } = await counted(world, { lockWatchdogTimeout: 2 * LEASE });
    const handles = await times(50, (i) => locks.lock(`${world.name}-${i}`));
    // The first finds the connection idle, and leaves at once.
    expect(proxy.requests).toBe(2);
    await elapse(LEASE);
    await Promise.all(handles.map((handle) => handle.unlock()));
    expect(proxy.requests).toBeLessThan(10);
  });

  it('sends a wave that follows a wave in one request, and then lone calls at once again', async (world) => {
    const { proxy, locks } = await counted(world);
    async function requestsFor(wave, size) {
      proxy.requests = 0;
      await times(size, (i) => locks.isLocked(`${world.name}-${wave}-${i}`));
      return proxy.requests;
    }
    const requests = [];
    for (const [wave, size] of [10, 10, 1, 10].entries()) requests.push(await requestsFor(wave, size));
    expect(requests).toEqual([2, 1, 1, 2]);
  });

  it('counts a waiter as listening only once Redis has confirmed its subscription', async (world) => {
    const { proxy, locks } = await counted(world);
    const [client] = world.clients;
    const held = await (await world.service()).lock(world.name);
    const subscribing = proxy.holdReplyTo('subscribe');
    const waiting = locks.withLock(world.name, () => 'entered');
    const confirm = await subscribing;
    expect(client.engine.coordinator.view().queues).toMatchObject([{ isListening: false }]);
    confirm();
    await world.stopPolling(client);
    await held.unlock();
    expect(await waiting).toBe('entered');
  });

  it('asks for 1,000 waiters as it does for one', async (world) => {
    const { proxy, locks } = await counted(world);
    const held = await (await world.service()).lock(world.name);
    const start = performance.now();
    const room = occupancy();
    const waiters = times(1000, () => locks.withLock(world.name, () => room.visit()));
    await elapse(1500);
    expect(proxy.requests).toBeLessThan((performance.now() - start) / 1000 + 4);
    await held.unlock();
    await waiters;
    expect([room.peak, room.visits]).toEqual([1, 1000]);
    // Passed on locally, most of them never went to Redis.
    expect(proxy.requests).toBeLessThan(1000);
  });

  it('never passes on a fenced, fair or leased hold locally', async (world) => {
    const locks = await world.service();
    for (const options of [{ kind: 'fenced' }, { kind: 'fair' }, { leaseTime: 20_000 }, { holdAtLeast: 1 }]) {
      const owners = await times(10, () =>
        locks.withLock(world.name, async () => (await world.redis.hkeys(world.name))[0], options),
      );
      expect(new Set(owners).size).toBe(10);
    }
  });
});

describe('server events', () => {
  it('works on through SCRIPT FLUSH', async (world) => {
    const server = await world.own(startSingle());
    const lock = (await world.client({ lockWatchdogTimeout: LEASE }, server)).getLock(world.name);
    for (const pause of [0, 1.5 * LEASE]) {
      await lock.withLock(async () => {
        await server.redis.script('FLUSH');
        await elapse(pause);
      });
    }
    // What shows a long hold to other processes is withdrawn a moment after it ends.
    await until(async () => (await server.keys('*')).length === 0);
  });

  it('after a restart tells the holder, serves the waiter and renews new holds', async (world) => {
    const server = await world.own(startSingle());
    const [mine, theirs] = await times(2, async () =>
      (await world.client({ lockWatchdogTimeout: LEASE }, server)).getFencedLock(world.name),
    );
    const handle = await mine.lock();
    const waiting = theirs.lock();
    await server.servers[0].kill();
    await server.servers[0].start();
    expect(await abortOf(handle.signal)).toBeInstanceOf(LockLostError);
    const next = await waiting;
    expect(next.token).toBeGreaterThan(handle.token);
    expect(await mine.tryLock({ waitTime: 2 * LEASE })).toBeNull();
  });

  it('notices at release that a restart took the lock', async (world) => {
    const server = await world.own(startSingle());
    const client = await world.client({}, server);
    const call = client.getLock(world.name).withLock(async () => {
      await server.servers[0].kill();
      await server.servers[0].start();
      await until(() =>
        client
          .getLock('other')
          .isLocked()
          .then(() => true),
      );
    });
    await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST', completed: true });
  });

  it('rides out a server that is out of memory, and never calls that busy', async (world) => {
    const server = await world.own(startSingle());
    const lock = (await world.client({}, server)).getLock(world.name);
    await server.redis.config('SET', 'maxmemory', 1);
    const waiting = lock.withLock(() => 'entered');
    await expect(lock.tryLock()).rejects.toThrow(RedisUnavailableError);
    await server.redis.config('SET', 'maxmemory', 0);
    expect(await waiting).toBe('entered');
  });
});

describe('a wait of over 10 s with no waitTime', () => {
  const warningOf = async (world) => {
    await until(() => world.warnings().length > 0, 20_000);
    await elapse(1200);
    expect(world.warnings()).toHaveLength(1);
    return world.warnings()[0];
  };

  it('warns once, naming the holder', async (world) => {
    await world.redis.multi().hset(world.name, 'elsewhere:1', 1).pexpire(world.name, 60_000).exec();
    const locks = await world.service();
    void times(5, () => failureOf(locks.lock(world.name)));
    expect(await warningOf(world)).toContain('held by "elsewhere:1"');
  });

  it('says so when the holder is this process', async (world) => {
    const locks = await world.service();
    await locks.lock(world.name);
    void failureOf(locks.lock(world.name));
    expect(await warningOf(world)).toMatch(/this process.*as one list/);
  });

  it("does the same for a sibling's turn", async (world) => {
    const locks = await world.service();
    void failureOf(locks.withLock(world.name, () => locks.lock(world.name).then(() => locks.lock(world.name))));
    expect(await warningOf(world)).toContain('this process');
  });
});
