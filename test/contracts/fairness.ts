import { ConfigError, LockConflictError, LockLostError } from '../../lib/index.js';
import { abortOf, failureOf, gate, occupancy, times, until } from '../support/wait.mjs';
import { queueOf, untilInQueue } from './turns.js';

/** Runs `step` again and again in each of `count` loops, until `stop`. `turns` counts the steps. */
function keepBusy(count, step) {
  const busy = { turns: 0, isOn: true };
  const loops = times(count, async (i) => {
    while (busy.isOn) await step(i, () => void busy.turns++).catch(() => (busy.isOn = false));
  });
  busy.stop = () => ((busy.isOn = false), loops);
  return busy;
}

const withKind = (kind) => (locks, name, body) => locks.withLock(name, body, { kind });
const withWeight = (weight) => (locks, name, body) => locks.withPermit(name, body, { permits: 2, weight });

const ofSemaphore = (permits) => async (_, name, body, client) => {
  const semaphore = client.getSemaphore(name);
  await semaphore.trySetPermits(2);
  await semaphore.acquire({ permits });
  await body();
  await semaphore.release({ permits });
};

const ofExpirable = (permits) => async (_, name, body, client) => {
  const semaphore = client.getPermitExpirableSemaphore(name);
  await semaphore.trySetPermits(2);
  const ids = await semaphore.acquire({ permits });
  await body();
  await semaphore.release(ids);
};

/** A waiter, and the rivals that used to keep it out. */
const CONTESTS = {
  'a reader beside writers': [withKind('read'), withKind('write')],
  'a writer beside readers': [withKind('write'), withKind('read')],
  'a fair waiter beside plain ones': [withKind('fair'), withKind('fenced')],
  'a plain waiter beside fair ones': [withKind('plain'), withKind('fair')],
  'a permit': [withWeight(1), withWeight(1)],
  'a heavy permit beside light ones': [withWeight(2), withWeight(1)],
  "a semaphore's permit": [ofSemaphore(1), ofSemaphore(1)],
  'a large request to a semaphore': [ofSemaphore(2), ofSemaphore(1)],
  'a large request to an expirable semaphore': [ofExpirable(2), ofExpirable(1)],
};

/** P14, and what waiting costs. Each client stands for a process. */
export function fairnessContract(it) {
  describe('P14: far from Redis,', () => {
    async function farProcess(world) {
      const proxy = world.proxy();
      const locks = await world.service({ proxy });
      proxy.replyDelay = 20;
      return [locks, world.clients.at(-1)];
    }

    for (const [title, [waiter, rival]] of Object.entries(CONTESTS)) {
      it(`${title} gets in`, async (world) => {
        const near = [await world.service(), await world.service()];
        const [locks, client] = await farProcess(world);
        const busy = keepBusy(4, (i, count) =>
          rival(near[i % 2], world.name, () => world.redis.ping().then(count), world.clients[i % 2]),
        );
        await until(() => busy.turns > 8);
        let wasBusy = false;
        await waiter(locks, world.name, () => (wasBusy = busy.isOn), client);
        await busy.stop();
        expect(wasBusy).toBe(true);
      });
    }

    it('a waiter has its next turn kept once tryLock has taken one', async (world) => {
      const near = await world.service();
      const [far] = await farProcess(world);
      const held = await near.lock(world.name);
      const leaves = gate();
      const waiting = far.withLock(world.name, () => leaves.opened);
      await untilInQueue(world, 1);
      const [place] = await queueOf(world);
      // These turns last until the waiter has come, however busy the machine is.
      const call = () =>
        world.redis
          .multi()
          .set(`redisson_turn:{${world.name}}`, place, 'PX', 20_000)
          .del(`redisson_turns:{${world.name}}`)
          .exec();
      await call();
      await until(() => world.redis.exists(`redisson_turn_kept:{${world.name}}`));
      await call();
      await held.unlock();
      expect(await near.tryLock(world.name)).toBeNull();
      leaves.open();
      await waiting;
      await world.untilNothingRemains();
    });
  });

  describe('a release', () => {
    /** Clients that each wait with `take`, in this order, and ask again only when told. */
    async function queueUp(world, count, take) {
      const waiters = [];
      for (let i = 0; i < count; i++) {
        const proxy = world.proxy();
        const locks = await world.service({ proxy });
        const client = world.clients.at(-1);
        await client.engine.monitor.stop();
        waiters.push({ proxy, call: take(locks, i) });
        await untilInQueue(world, i + 1);
        await world.stopPolling(client);
      }
      return waiters;
    }

    it('of a permit calls processes in order, and wakes none at the back', async (world) => {
      const [holder, done] = [gate(), gate()];
      const order = [];
      const first = (await world.service()).withPermit(world.name, () => holder.opened, { permits: 1 });
      await until(() => world.redis.exists(`{${world.name}}:timeout`));
      const waiters = await queueUp(world, 4, (locks, i) =>
        locks.withPermit(world.name, () => (order.push(i), done.opened), { permits: 1 }),
      );
      // The last becomes the lookout, and the second watches over the first's turn.
      const before = waiters[2].proxy.requests;
      holder.open();
      await until(() => order.length > 0);
      expect(waiters[2].proxy.requests).toBe(before);
      done.open();
      await Promise.all([first, ...waiters.map(({ call }) => call)]);
      expect(order).toEqual([0, 1, 2, 3]);
      await world.untilNothingRemains(/^t\w+$/);
    });

    it("of a write lets every process's readers in together, ahead of a later writer", async (world) => {
      const held = await (await world.service()).lock(world.name, { kind: 'write' });
      const room = occupancy();
      const read = () => room.visit(() => until(() => room.visits === 20));
      const waiters = await queueUp(world, 3, (locks, i) =>
        i === 1
          ? locks.withLock(world.name, () => room.visits, { kind: 'write' })
          : times(10, () => locks.withLock(world.name, read, { kind: 'read' })),
      );
      await held.unlock();
      const [, readsBeforeWrite] = await Promise.all(waiters.map(({ call }) => call));
      expect([room.peak, readsBeforeWrite]).toEqual([20, 20]);
      await world.untilNothingRemains();
    });

    for (const kind of ['plain', 'fair', 'write']) {
      it(`that never comes is not waited for past a ${kind} holder's short lease`, async (world) => {
        const held = await (await world.service()).lock(world.name, { kind });
        const calls = [];
        for (const leaseTime of [900, undefined]) {
          const locks = await world.service();
          calls.push(locks.lock(world.name, { kind, leaseTime, waitTime: 14_000 }));
          await world.stopPolling(world.clients.at(-1));
        }
        await held.unlock();
        const [brief, next] = await Promise.all(calls);
        expect([brief.signal.aborted, next.signal.aborted]).toEqual([true, false]);
      });
    }

    it("of a resumed lock leaves its process's other callers their place", async (world) => {
      const [locks, other] = [await world.service(), await world.service()];
      const resumed = await locks.resume(await locks.detach(await locks.lock(world.name), 60_000));
      const next = other.lock(world.name);
      await untilInQueue(world, 1);
      await resumed.unlock();
      const held = await next;
      const waiting = locks.withLock(world.name, () => 'entered', { waitTime: 14_000 });
      await untilInQueue(world, 1);
      await until(() => world.clients[0].engine.coordinator.view().queues.length === 1);
      await world.stopPolling(world.clients[0]);
      await held.unlock();
      expect(await waiting).toBe('entered');
    });
  });

  describe('a request that cannot be met', () => {
    it('does not hold up smaller ones at an expirable semaphore', async (world) => {
      const [large, small] = await times(2, async () => (await world.client()).getPermitExpirableSemaphore(world.name));
      await large.trySetPermits(2);
      void failureOf(large.acquire({ permits: 3 }));
      await untilInQueue(world, 1);
      for (let i = 0; i < 5; i++) await small.release(await small.acquire({ waitTime: 0 }));
      expect(await small.availablePermits()).toBe(2);
    });

    it('holds them up only once, however often it is made', async (world) => {
      const [large, small] = await times(2, async () => (await world.client()).getSemaphore(world.name));
      await large.trySetPermits(2);
      void failureOf(large.acquire({ permits: 3 }));
      await untilInQueue(world, 1);
      await small.acquire().then(() => small.release());
      await small.acquire();
      // A rest that lasts, however busy the machine is.
      await world.redis.hset(`redisson_turn_notes:{${world.name}}`, 'size 3', `${Date.now()} 60000 2`);
      void failureOf((await world.client()).getSemaphore(world.name).acquire({ permits: 3 }));
      await untilInQueue(world, 2);
      await small.release();
      expect(await small.tryAcquire()).toBe(true);
    });

    it('P14: does not stop permits gathering for one that can be', async (world) => {
      const [impossible, large, small] = await times(3, async () => (await world.client()).getSemaphore(world.name));
      await small.trySetPermits(2);
      void failureOf(impossible.acquire({ permits: 3 }));
      await untilInQueue(world, 1);
      await small.acquire({ permits: 2 });
      await small.release({ permits: 2 });
      await small.acquire({ permits: 2 });
      const waiting = large.acquire({ permits: 2 });
      await untilInQueue(world, 2);
      await small.release();
      expect(await small.tryAcquire()).toBe(false);
      await small.release();
      await waiting;
      // Meeting it has not ended the rest that the first one earned.
      void failureOf(impossible.acquire({ permits: 4 }));
      await untilInQueue(world, 2);
      await large.release();
      expect(await small.tryAcquire()).toBe(true);
    });

    it('P14: earns smaller ones a rest, also if its try began in the rest of another', async (world) => {
      const [large, small] = await times(2, async () => (await world.client()).getSemaphore(world.name));
      await small.trySetPermits(3);
      void failureOf(large.acquire({ permits: 4 }));
      await untilInQueue(world, 1);
      await small.acquire().then(() => small.release());
      await small.acquire({ permits: 3 });
      for (const permits of [2, 3]) {
        void failureOf(large.acquire({ permits }));
        await untilInQueue(world, permits);
      }
      await small.release();
      await small.acquire().then(() => small.release());
      expect(await small.tryAcquire()).toBe(true);
    });

    it('P14: does not stop permits gathering for another size once it has given up', async (world) => {
      const [heavy, light] = await times(2, () => world.service());
      const take = (locks, body, options = {}) => locks.withPermit(world.name, body, { permits: 3, ...options });
      const hold = async (weight) => {
        const [entered, end] = [gate(), gate()];
        const held = take(light, () => (entered.open(), end.opened), { weight });
        await entered.opened;
        return () => (end.open(), held);
      };
      const [releaseTwo, releaseOne] = [await hold(2), await hold(1)];
      const controller = new AbortController();
      void failureOf(take(heavy, () => 'in', { weight: 3, signal: controller.signal }));
      await untilInQueue(world, 1);
      await releaseOne();
      controller.abort();
      await untilInQueue(world, 0);

      const releaseAgain = await hold(1);
      const waiting = take(heavy, () => 'in', { weight: 2 });
      await untilInQueue(world, 1);
      await releaseAgain();
      expect(await failureOf(take(light, () => 'in', { waitTime: 0 }))).toMatchObject({ code: 'LOCK_BUSY' });
      await releaseTwo();
      expect(await waiting).toBe('in');
    });

    it('holds them up only for a moment at a plain one, and is met once it is refilled', async (world) => {
      const [large, small] = await times(2, async () => (await world.client()).getSemaphore(world.name));
      await large.trySetPermits(2);
      const waiting = large.acquire({ permits: 3 });
      await untilInQueue(world, 1);
      expect(await small.tryAcquire()).toBe(true);
      await small.release();
      for (let i = 0; i < 50; i++) await small.acquire().then(() => small.release());
      await small.addPermits(1);
      await waiting;
      expect(await small.availablePermits()).toBe(0);
    });
  });

  describe('a turn that is under way', () => {
    it('P8: makes a try busy at once if permits are gathering', async (world) => {
      const proxy = world.proxy();
      const [heavy, light] = [await world.service(), await world.service({ proxy })];
      const take = (body, options = {}) => light.withPermit(world.name, body, { permits: 2, ...options });
      const [first, second] = [gate(), gate()];
      const held = [take(() => first.opened), take(() => second.opened)];
      await until(async () => (await world.redis.get(world.name)) === '0');
      const waiting = heavy.withPermit(world.name, () => 'in', { permits: 2, weight: 2 });
      await untilInQueue(world, 1);
      first.open();
      await held[0];
      const before = proxy.requests;
      for (const waitTime of [0, 50])
        expect(await failureOf(take(() => 'in', { waitTime }))).toMatchObject({ code: 'LOCK_BUSY' });
      expect(proxy.requests - before).toBeLessThan(20);
      second.open();
      expect(await waiting).toBe('in');
    });

    for (const [kind, take] of Object.entries({ lock: withKind('plain'), permit: withWeight(2) })) {
      it(`does not leave a ${kind} unused for a turn of each of many frozen processes`, async (world) => {
        const frozen = Array.from({ length: 200 }, (_, i) => [i, `frozen:${i}:2`]).flat();
        await world.redis
          .multi()
          .zadd(`redisson_turns:{${world.name}}`, ...frozen)
          .pexpire(`redisson_turns:{${world.name}}`, 60_000)
          .exec();
        await take(await world.service(), world.name, () => undefined);
        expect((await queueOf(world)).length).toBeGreaterThan(100);
      });
    }

    it('is watched by the next place if the releaser stops waiting', async (world) => {
      const [releaser, next] = await times(2, () => world.service());
      const held = await releaser.lock(world.name);
      await world.redis.zadd(`redisson_turns:{${world.name}}`, 0, 'frozen');
      const room = occupancy();
      const waiting = next.withLock(world.name, () => room.visit());
      await untilInQueue(world, 2);
      await world.stopPolling(world.clients[1]);
      const controller = new AbortController();
      const cancelled = failureOf(releaser.lock(world.name, { signal: controller.signal, leaseTime: 20_000 }));
      await held.unlock();
      controller.abort();
      await until(() => room.visits === 1);
      await Promise.all([cancelled, waiting]);
    });

    it('is watched by a reader that stays out for that writer, with no message', async (world) => {
      const tag = `{${world.name}}`;
      await world.redis.set(`redisson_rwlock_writer:${tag}`, 'frozen:1', 'PX', 60_000);
      await world.redis.set(`redisson_turn:${tag}`, 'frozen', 'PX', 30_000);
      const client = await world.client();
      void failureOf(client.getReadWriteLock(world.name).readLock().lock());
      await untilInQueue(world, 1);
      await world.stopPolling(client);
      expect(client.engine.coordinator.view().queues[0].asksIn).toBeLessThanOrEqual(30_001);
    });

    it("lets every process's readers in when an older instance calls one of them", async (world) => {
      await (await world.service()).lock(world.name, { kind: 'write' });
      const reads = [];
      for (const count of [1, 2]) {
        reads.push((await world.service()).lock(world.name, { kind: 'read', waitTime: 14_000 }));
        await untilInQueue(world, count);
        await world.stopPolling(world.clients.at(-1));
      }
      const [[first], turn] = [await queueOf(world), `redisson_turn:{${world.name}}`];
      await world.redis
        .multi()
        .del(world.name)
        .zrem(`redisson_turns:{${world.name}}`, first)
        .set(turn, first, 'PX', 20_000)
        .exec();
      world.clients[1].engine.coordinator.waitingPlaces()[0].wake(0);
      expect(await Promise.all(reads)).toHaveLength(2);
    });

    for (const [kind, take] of Object.entries({
      read: withKind('read'),
      write: withKind('write'),
      permit: withWeight(1),
    })) {
      it(`does not stop a ${kind} call if its places are another kind's`, async (world) => {
        const queue = `redisson_turns:{${world.name}}`;
        await world.redis.multi().zadd(queue, 0, 'fair', 1, 'gone:1:r', 2, 'gone:77').pexpire(queue, 60_000).exec();
        expect(await take(await world.service({ outageTimeout: 0 }), world.name, () => 'in')).toBe('in');
      });
    }

    for (const kind of ['plain', 'fair', 'read', 'write']) {
      it(`P8: makes a ${kind} try busy at once if it is kept`, async (world) => {
        for (const key of ['turn', 'turn_kept'])
          await world.redis.set(`redisson_${key}:{${world.name}}`, 'other:1', 'PX', 20_000);
        const proxy = world.proxy();
        const locks = await world.service({ proxy, checkLockSyncedSlaves: false });
        await locks.withLock(`${world.name}-warm`, () => undefined, { kind });
        const before = proxy.requests;
        expect(await locks.tryLock(world.name, { kind })).toBeNull();
        expect(proxy.requests - before).toBeLessThan(10);
      });
    }

    it('for readers keeps later ones out for a writer who comes meanwhile', async (world) => {
      await world.redis.set(`redisson_turn:{${world.name}}`, 'readers', 'PX', 20_000);
      const [writer, reader] = await times(2, () => world.service());
      void failureOf(writer.lock(world.name, { kind: 'write' }));
      await untilInQueue(world, 1);
      expect(await reader.tryLock(world.name, { kind: 'read' })).toBeNull();
    });
  });

  describe("a process's fair waiters", () => {
    it('all join again once the first finds that the queue was lost', async (world) => {
      await (await world.service()).lock(world.name, { kind: 'fair' });
      const locks = await world.service();
      void times(5, () => failureOf(locks.lock(world.name, { kind: 'fair' })));
      await world.untilQueued(5);
      const keys = ['queue', 'timeout', 'heartbeat'].map((key) => `redisson_lock_${key}:{${world.name}}`);
      const before = await world.redis.lrange(keys[0], 0, -1);
      await world.redis.del(...keys);
      await world.untilQueued(5);
      expect(await world.redis.lrange(keys[0], 0, -1)).toEqual(before);
    });

    it('are served in order after a grant that was handed back', async (world) => {
      const held = await (await world.service()).lock(world.name, { kind: 'fair' });
      const locks = await world.service();
      const { transport } = world.clients[1].engine.store;
      const queue = () => world.redis.lrange(`redisson_lock_queue:{${world.name}}`, 0, -1);
      const calls = times(3, () => locks.withLock(world.name, queue, { kind: 'fair' }));
      await world.untilQueued(3);
      await world.stopPolling(world.clients[1]);
      const [, second, third] = await queue();
      const { confirm } = transport;
      transport.confirm = () => ((transport.confirm = confirm), Promise.resolve(false));
      await held.unlock();
      // Those behind were not left to lapse.
      expect(await calls).toEqual([[second, third], [third], []]);
      await world.untilNothingRemains();
    });

    it('share one heartbeat', async (world) => {
      const held = await (await world.service()).lock(world.name, { kind: 'fair' });
      const locks = await world.service();
      const order = [];
      const calls = times(200, (i) => locks.withLock(world.name, () => order.push(i), { kind: 'fair' }));
      await world.untilQueued(200);
      const beats = () => world.redis.hgetall(`redisson_lock_heartbeat:{${world.name}}`);
      const [before, [head]] = [await beats(), await world.redis.lrange(`redisson_lock_queue:{${world.name}}`, 0, 0)];
      const after = await until(async () => {
        const present = await beats();
        return present[head] !== before[head] && present;
      });
      expect(Object.keys(after).filter((id) => after[id] !== before[id]).length).toBeLessThanOrEqual(2);
      await held.unlock();
      await calls;
      expect(order).toEqual(Array.from({ length: 200 }, (_, i) => i));
      await world.untilNothingRemains();
    });

    it('keep their order when the first has been evicted', async (world) => {
      const held = await (await world.service()).lock(world.name, { kind: 'fair' });
      const locks = await world.service();
      const order = [];
      const calls = times(3, (i) => locks.withLock(world.name, () => order.push(i), { kind: 'fair' }));
      await world.untilQueued(3);
      const [queue, deadlines, beats] = ['queue', 'timeout', 'heartbeat'].map(
        (key) => `redisson_lock_${key}:{${world.name}}`,
      );
      const head = await world.redis.lindex(queue, 0);
      await world.redis.multi().lpop(queue).zrem(deadlines, head).hdel(beats, head).exec();
      await until(async () => (await world.redis.lindex(queue, 0)) === head);
      await held.unlock();
      await calls;
      expect(order).toEqual([0, 1, 2]);
    });
  });
}

export function weightContract(it) {
  describe('a permit with a weight', () => {
    const available = (world) => world.clients[0].getPermitExpirableSemaphore(world.name).availablePermits();

    it('takes that many or none, and gives them all back', async (world) => {
      const [locks, other] = await times(2, () => world.service());
      const tryFor = (weight) => other.withPermit(world.name, () => 'in', { permits: 5, weight, waitTime: 0 });
      await locks.withPermit(
        world.name,
        async () => {
          expect(await failureOf(tryFor(3))).toMatchObject({ code: 'LOCK_BUSY' });
          expect([await available(world), await tryFor(2)]).toEqual([2, 'in']);
        },
        { permits: 5, weight: 3 },
      );
      expect(await available(world)).toBe(5);
    });

    it('never exceeds the total, and P14: is not kept out by light calls', async (world) => {
      const all = await times(2, () => world.service());
      let [inside, peak] = [0, 0];
      const take = (locks, weight) =>
        locks.withPermit(
          world.name,
          async () => {
            peak = Math.max(peak, (inside += weight));
            await available(world);
            inside -= weight;
          },
          { permits: 4, weight },
        );
      let isOn = true;
      const light = times(8, async (i) => {
        while (isOn) await take(all[i % 2], 1).then(() => new Promise((resolve) => setTimeout(resolve, i % 3)));
      });
      await times(6, (i) => take(all[i % 2], 2 + (i % 3)));
      isOn = false;
      await light;
      expect(peak).toBe(4);
    });

    it('is renewed as one, and lost as one', async (world) => {
      const [locks, other] = await times(2, () => world.service({ lockWatchdogTimeout: 1500 }));
      const call = locks.withPermit(
        world.name,
        async ({ signal }) => {
          const rival = other.withPermit(world.name, () => 'in', { permits: 3, waitTime: 2000 });
          expect(await failureOf(rival)).toMatchObject({ code: 'LOCK_BUSY' });
          const { holders } = await other.inspect(world.name);
          await other.forceUnlock(world.name, { holder: holders.at(-1).id });
          await abortOf(signal);
        },
        { permits: 3, weight: 3 },
      );
      expect(await failureOf(call)).toBeInstanceOf(LockLostError);
      await until(async () => (await available(world)) === 3);
    });

    it('is refused above the total, and inside a lighter hold', async (world) => {
      const locks = await world.service();
      const take = (weight, body = () => 'in') => locks.withPermit(world.name, body, { permits: 4, weight });
      for (const weight of [5, 0, 1.5]) expect(await failureOf(take(weight))).toBeInstanceOf(ConfigError);
      expect(await failureOf(take(2, () => take(3)))).toBeInstanceOf(LockConflictError);
      expect(await take(3, () => take(1, () => take(3)))).toBe('in');
    });
  });
}
