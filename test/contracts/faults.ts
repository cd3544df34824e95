import { LockLostError, RedisUnavailableError } from '../../lib/index.js';
import { abortOf, failureOf, times, until } from '../support/wait.mjs';
import { LEASE } from './leases.js';

export function faultContract(declare, subject) {
  /** Gives the test a lock whose traffic passes through a proxy, with its connections open and its scripts loaded. */
  const it = (title, options, body) =>
    declare(title, async (context) => {
      const proxy = context.world.proxy();
      const { lock } = await context.join({ proxy, ...options });
      await lock().withLock(() => undefined);
      await context.untilNothingRemains();
      await body({ ...context, proxy, lock });
    });

  it('P5: an acquire whose reply is lost holds once', {}, async ({ proxy, lock, isFree, untilNothingRemains }) => {
    const dropped = proxy.dropReplyTo('acquire');
    const handle = await lock().tryLock();
    await dropped;
    expect(await isFree()).toBe(false);
    await handle.unlock();
    await untilNothingRemains();
  });

  it('P5: a release whose reply is lost raises no error', {}, async ({ proxy, lock, world, untilNothingRemains }) => {
    let dropped;
    expect(await lock().withLock(() => ((dropped = proxy.dropReplyTo('release')), 'done'))).toBe('done');
    await dropped;
    expect(world.warnings()).toEqual([]);
    await untilNothingRemains();
  });

  it('P5: an acquire that arrives after its release is refused', {}, async ({ proxy, lock, untilNothingRemains }) => {
    const stranded = proxy.strand('acquire');
    await lock().withLock(() => undefined);
    await untilNothingRemains();
    await (
      await stranded
    )();
    await untilNothingRemains();
  });

  it('P5: a release that arrives late leaves the next hold alone', {}, async ({ proxy, lock, isFree }) => {
    const stranded = proxy.strand('release');
    await lock().withLock(() => undefined);
    const next = await lock().lock();
    await (
      await stranded
    )();
    expect(await isFree()).toBe(false);
    await next.unlock();
  });

  it(
    'P2: a holder cut off from Redis is told before a rival gets in',
    { lockWatchdogTimeout: 2 * LEASE },
    async ({ proxy, lock, rival }) => {
      const { signal } = await lock().lock();
      proxy.blackHole();
      const taken = await rival.lock({ waitTime: 10_000 });
      expect(signal.reason).toBeInstanceOf(LockLostError);

      proxy.heal();
      await taken.unlock();
      await lock().withLock(async () => expect(await rival.tryLock({ waitTime: 2.5 * LEASE })).toBeNull());
    },
  );

  it(
    'P6: renewal goes on after one fails',
    // The timeout and a new connection must both fit in what is left of the lease.
    { lockWatchdogTimeout: 5 * LEASE, responseTimeout: 1000 },
    async ({ proxy, lock, rival }) => {
      await lock().withLock(async () => {
        await proxy.swallowReplyTo('renew');
        expect(await rival.tryLock({ waitTime: 5.5 * LEASE })).toBeNull();
      });
    },
  );

  it(
    'P4: if only the release fails, the result stands and the key expires',
    { lockWatchdogTimeout: LEASE, responseTimeout: 1000 },
    async ({ proxy, lock, world, isFree }) => {
      expect(await lock().withLock(() => (proxy.refuse(), 'done'))).toBe('done');
      expect(world.warnings()[0]).toMatch(/Could not release/);
      expect(await isFree(8000)).toBe(true);
    },
  );

  it(
    'P1, P8: with Redis out of reach no body runs, and nobody is told busy',
    { outageTimeout: 400 },
    async ({ proxy, lock }) => {
      proxy.refuse();
      const errors = await Promise.all([
        ...[0, 0, 100, undefined, undefined].map((waitTime) =>
          failureOf(lock().withLock(() => 'entered', { waitTime })),
        ),
        failureOf(lock().tryLock()),
      ]);
      for (const error of errors) expect(error).toBeInstanceOf(RedisUnavailableError);
      proxy.heal();
      expect(await until(() => lock().withLock(() => 'entered'))).toBe('entered');
    },
  );

  it('rides out an outage within its waitTime', {}, async ({ proxy, lock }) => {
    proxy.refuse();
    const waiting = lock().withLock(() => 'entered');
    await expect(lock().lock({ waitTime: 200 })).rejects.toThrow(RedisUnavailableError);
    proxy.heal();
    expect(await waiting).toBe('entered');
  });

  if (subject.exclusive && subject.kind !== 'permit') {
    it(
      'P6: a release with holdAtLeast that fails is made up for afterwards',
      { responseTimeout: 1000 },
      async ({ proxy, lock, world, isFree }) => {
        await lock().withLock(() => proxy.refuse(), { holdAtLeast: 1500 });
        // The release is tried once more, and the outage outlasts that too.
        await expect(lock().isLocked()).rejects.toThrow(RedisUnavailableError);
        await expect(lock().isLocked()).rejects.toThrow(RedisUnavailableError);
        expect(world.warnings()[0]).toContain('Could not release');
        proxy.heal();
        expect(await isFree(10_000)).toBe(true);
      },
    );
  }

  if (subject.kind === 'multi') {
    it('rides out an outage that begins as its last name is granted', {}, async ({ proxy, lock, isFree }) => {
      const restarting = proxy.holdReplyTo('renew');
      const waiting = lock().withLock(() => 'entered', { holdAtLeast: 60_000 });
      await restarting;
      proxy.refuse();
      await expect(lock().isLocked()).rejects.toThrow(RedisUnavailableError);
      proxy.heal();
      expect(await waiting).toBe('entered');
      expect(await isFree()).toBe(false);
    });
  }

  it('P7: a waiter whose message is lost still gets the lock', {}, async ({ proxy, lock, rival, world }) => {
    const held = await rival.lock();
    const waiting = lock().tryLock({ waitTime: 8000 });
    await world.untilWaiting((await subject.deployments(world))[0]);
    proxy.muted = true;
    proxy.cutSubscribers();
    await held.unlock();
    expect(await waiting).not.toBeNull();
  });

  it(
    'P6: quick pairs under delay leave nothing, and raise no false loss',
    { lockWatchdogTimeout: LEASE },
    async ({ proxy, lock, world, untilNothingRemains }) => {
      proxy.replyDelay = 2;
      await times(4, async () => {
        for (let i = 0; i < 25; i++) await lock().withLock(() => undefined);
      });
      expect(world.warnings()).toEqual([]);
      await untilNothingRemains();
    },
  );

  // One slow or dead server does not hold up a majority, so these have red lock tests of their own.
  if (subject.majority) return;

  it('P3: a grant that arrives after its lease is not entered', {}, async ({ proxy, lock, rival }) => {
    const held = proxy.holdReplyTo('acquire');
    let entered = false;
    const call = failureOf(lock().withLock(() => (entered = true), { leaseTime: 300, waitTime: 0 }));
    const deliver = await held;
    const taken = await rival.lock();
    deliver();
    expect(await call).toBeInstanceOf(RedisUnavailableError);
    expect(entered).toBe(false);
    await taken.unlock();
  });

  it("P3, P9: one caller's too short lease does not fail those behind it", {}, async ({ proxy, lock }) => {
    proxy.replyDelay = 20;
    const hopeless = failureOf(lock().lock({ leaseTime: 5, waitTime: 1000 }));
    expect(await lock().withLock(() => 'entered')).toBe('entered');
    expect((await hopeless).code).toMatch(/REDIS_UNAVAILABLE|LOCK_BUSY/);
  });

  it('P4: a release that arrives after the key expired is no loss', {}, async ({ proxy, lock, rival }) => {
    const handle = await lock().lock({ leaseTime: LEASE });
    proxy.blackHole();
    const releasing = handle.unlock();
    await rival.lock();
    proxy.heal();
    await expect(releasing).resolves.toBeUndefined();
  });

  it('P3: a grant that arrives after an abort is handed back', {}, async ({ proxy, lock, untilNothingRemains }) => {
    const held = proxy.holdReplyTo('acquire');
    const controller = new AbortController();
    const call = failureOf(lock().lock({ signal: controller.signal }));
    const deliver = await held;
    controller.abort('enough');
    expect(await call).toBe('enough');
    deliver();
    await untilNothingRemains();
  });

  it(
    'P3: a grant whose answer never comes is handed back',
    { responseTimeout: 500 },
    async ({ proxy, lock, untilNothingRemains }) => {
      void proxy.swallowReplyTo('acquire');
      await expect(lock().tryLock()).rejects.toThrow(RedisUnavailableError);
      await untilNothingRemains();
    },
  );

  it(
    'P3: an unanswered grant is handed back after an outage that outlasts responseTimeout',
    { responseTimeout: 500 },
    async ({ proxy, lock, untilNothingRemains }) => {
      const swallowed = proxy.swallowReplyTo('acquire');
      const call = failureOf(lock().tryLock());
      await swallowed;
      proxy.refuse();
      expect(await call).toBeInstanceOf(RedisUnavailableError);
      // With the back-off between them, these take twice the responseTimeout.
      await until(() => proxy.refusals >= 11);
      proxy.heal();
      await untilNothingRemains();
    },
  );

  it(
    'P2: a late copy of its acquire does not silently retake a lost lock',
    { lockWatchdogTimeout: 2 * LEASE },
    async ({ proxy, lock, vanish, world }) => {
      const stranded = proxy.strand('acquire');
      const handle = await lock().lock();
      await until(async () => (await world.deployment.keys(`redisson_unlock_latch:{${world.name}}*`)).length > 0);
      await vanish();
      await (
        await stranded
      )();
      expect((await abortOf(handle.signal)).message).toMatch(/gone from Redis/);
    },
  );

  declare('P7: a release wakes a waiter by message', async ({ join, rival, world }) => {
    const { client, lock } = await join();
    const held = await rival.lock();
    const waiting = lock().tryLock({ waitTime: 10_000 });
    await world.untilWaiting();
    await world.stopPolling(client);
    await held.unlock();
    expect(await waiting).not.toBeNull();
  });

  declare("a killed holder's lock passes on", async ({ world, rival, isFree }) => {
    const worker = await world.worker({
      kind: subject.kind,
      ...subject.inWorker?.(world.name),
      options: { lockWatchdogTimeout: LEASE },
    });
    await worker.held;
    expect(await isFree()).toBe(false);
    await worker.kill();
    expect(await rival.tryLock({ waitTime: 10_000 })).not.toBeNull();
  });
}
