import { LockLostError } from '../../lib/index.js';
import { abortOf, blockEventLoop, elapse, failureOf } from '../support/wait.mjs';

/** Short enough to outlive a few times, and long enough for a busy machine to renew. */
export const LEASE = 1200;

export function leaseContract(it, subject) {
  it('keeps a lock with no leaseTime for as long as it is held', async ({ join, rival, untilNothingRemains }) => {
    const { lock } = await join({ lockWatchdogTimeout: LEASE });
    await lock().withLock(async () => expect(await rival.tryLock({ waitTime: 2.5 * LEASE })).toBeNull());
    await untilNothingRemains();
  });

  it('P2: lets a leaseTime expire unrenewed, and tells the holder first', async ({ join, rival }) => {
    const { lock } = await join({ lockWatchdogTimeout: LEASE });
    const handle = await lock().lock({ leaseTime: 1.5 * LEASE });
    const { signal } = handle;
    await rival.lock({ waitTime: 8000 });
    expect(signal.reason).toBeInstanceOf(LockLostError);
    expect(() => handle.assertHeld()).toThrow(LockLostError);
  });

  it('does not charge the time spent waiting to the lease', async ({ join, rival }) => {
    const { lock } = await join();
    await rival.lock({ leaseTime: 1.5 * LEASE });
    const handle = await lock().lock({ leaseTime: LEASE });
    await elapse(LEASE / 4);
    await expect(handle.unlock()).resolves.toBeUndefined();
  });

  it('extends a lease, and never shortens it', async ({ join, rival }) => {
    const handle = await (await join()).lock().lock({ leaseTime: LEASE });
    await handle.extend(60_000);
    await handle.extend(1);
    expect(await rival.tryLock({ waitTime: 1.3 * LEASE })).toBeNull();
    await handle.unlock();
  });

  it('P2: shows a loss at the first look at the signal, after the release too', async ({ join, vanish }) => {
    const handle = await (await join()).lock().lock();
    await vanish();
    await expect(handle.unlock()).rejects.toThrow(LockLostError);
    expect(handle.signal.aborted).toBe(true);
  });

  it("P2: shows a loss at the first look at a re-entry's signal too", async ({ join, vanish }) => {
    const lock = (await join()).lock();
    const outer = await lock.lock();
    const inner = await outer.run(() => lock.lock());
    await vanish();
    await expect(outer.extend(1000)).rejects.toThrow(LockLostError);
    await expect(inner.unlock()).rejects.toThrow(LockLostError);
    expect(inner.signal.aborted).toBe(true);
  });

  it('P2: notices a vanished lock at the next renewal, and does not retake it', async ({ join, vanish, isFree }) => {
    const handle = await (await join({ lockWatchdogTimeout: 2 * LEASE })).lock().lock();
    await vanish();
    expect((await abortOf(handle.signal)).message).toMatch(/gone from Redis/);
    await expect(handle.unlock()).rejects.toThrow(LockLostError);
    expect(await isFree(5000)).toBe(true);
  });

  it("P4: reports a loss after the body, with its result, and leaves the next holder's lock", async ({
    join,
    vanish,
    rival,
  }) => {
    const { lock } = await join();
    let next;
    const error = await failureOf(
      lock().withLock(async () => {
        await vanish();
        next = await rival.lock();
        return 42;
      }),
    );
    expect(error).toBeInstanceOf(LockLostError);
    expect(error).toMatchObject({ code: 'LOCK_LOST', completed: true, result: 42 });
    await next.unlock();
  });

  it("P4: lets the body's own error out, lost or not", async ({ join, vanish, untilNothingRemains }) => {
    const { lock } = await join();
    const own = new Error('own');
    await expect(lock().withLock(() => Promise.reject(own))).rejects.toBe(own);
    await expect(lock().withLock(async () => Promise.reject((await vanish(), own)))).rejects.toBe(own);
    await untilNothingRemains();
  });

  it.serial('P2: goes by the clock when timers are late', async ({ join }) => {
    const { lock } = await join({ lockWatchdogTimeout: 400 });
    const call = lock().withLock((handle) => {
      blockEventLoop(400);
      expect(() => handle.assertHeld()).toThrow(LockLostError);
    });
    await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST', completed: true });
  });

  if (!subject.inspectable) return;

  it('reports its state, and can be forced open', async ({ join }) => {
    const [{ lock }, other] = await Promise.all([join(), join()]);
    const stateOf = async (seen) => {
      const [locked, exists, timeToLive] = await Promise.all([
        seen.isLocked(),
        seen.isExists(),
        seen.remainTimeToLive(),
      ]);
      return { locked, exists, timeToLive };
    };
    expect(await stateOf(other.lock())).toEqual({ locked: false, exists: false, timeToLive: -2 });
    expect(await other.lock().forceUnlock()).toBe(false);

    const handle = await lock().lock();
    const { locked, exists, timeToLive } = await stateOf(other.lock());
    expect(locked).toBe(true);
    expect(exists).toBe(true);
    expect(timeToLive).toBeGreaterThan(15_000);
    expect(timeToLive).toBeLessThanOrEqual(30_001);
    expect(await lock().forceUnlock()).toBe(true);
    expect(handle.signal.aborted).toBe(true);
    expect(await other.lock().isLocked()).toBe(false);
  });

  if (!subject.exclusive) return;

  it('keeps others out for holdAtLeast, though the call returns at once and its client closes', async ({
    join,
    rival,
    isFree,
  }) => {
    const { lock, clients } = await join({ lockWatchdogTimeout: LEASE });
    const start = performance.now();
    await expect(lock().withLock(() => Promise.reject(new Error('own')), { holdAtLeast: 2 * LEASE })).rejects.toThrow(
      'own',
    );
    expect(await lock().tryLock()).toBeNull();
    await Promise.all(clients.map((client) => client.shutdown()));
    expect(await isFree()).toBe(false);
    await rival.lock({ waitTime: 10_000 });
    expect(performance.now() - start).toBeGreaterThanOrEqual(2 * LEASE - 2);
  });
}
