import { getEventListeners } from 'node:events';
import { inspect } from 'node:util';
import { Observable } from 'rxjs';
import { ConfigError, LockLostError, LockNotHeldError } from '../../../lib/core/contract/errors.js';
import { tracing } from '../../../lib/core/contract/events.js';
import { lazinessOf } from '../../../lib/core/reentry/body.js';
import { currentLock } from '../../../lib/core/reentry/current.js';
import { virtualTest as it } from '../../support/virtual-time.mjs';
import { blockEventLoop, elapse, failureOf, nextTurn } from '../../support/wait.mjs';
import { eventsDuring, hasWork, newCore } from '../core.js';

describe("a handle's signal", () => {
  it('P2: aborts when any of its locks is lost', async () => {
    const { lock, vanish } = newCore();
    const handle = await lock(['a', 'b']);
    const { signal } = handle;
    vanish('b');
    expect(signal.aborted).toBe(false);
    await elapse(10_001);
    expect([signal.reason.code, signal.reason.lockName]).toEqual(['LOCK_LOST', 'b']);
    expect(handle.signal).toBe(signal);
  });

  it('P2: reads the clock at the first look', async () => {
    const handle = await newCore().lock('a', { leaseTime: 100 });
    blockEventLoop(90);
    expect(handle.signal.reason).toBeInstanceOf(LockLostError);
  });

  it('P2: shows a known loss at a first look after the release, of a re-entry too', async () => {
    const { lock } = newCore();
    const outer = await lock('a', { leaseTime: 100 });
    const inner = await outer.run(() => lock('a'));
    await elapse(100);
    await Promise.all([inner.end(), outer.end()]);
    expect([outer.signal.aborted, inner.signal.aborted]).toEqual([true, true]);
  });

  it('P4: shows a loss that the release finds, whenever it was first looked at', async () => {
    const { lock, vanish } = newCore();
    const [before, during] = [await lock('a'), await lock('b')];
    ['a', 'b'].forEach(vanish);
    const signals = [before.signal];
    const endings = [before.end(), during.end()];
    signals.push(during.signal);
    await Promise.all(endings).then(nextTurn);
    expect(signals.map(({ reason }) => reason?.lockName)).toEqual(['a', 'b']);
  });

  it("stays quiet after a good release, even if the next caller's hold is lost", async () => {
    const { lock, vanish } = newCore();
    const waiting = [lock('a'), lock('a'), lock('a')];
    const early = await waiting[0];
    const signals = [early.signal];
    await early.unlock();
    const late = await waiting[1];
    await late.unlock();
    const last = await waiting[2];
    vanish('a');
    await expect(last.unlock()).rejects.toThrow(LockLostError);
    signals.push(late.signal);
    await nextTurn();
    expect(signals.map(({ aborted }) => aborted)).toEqual([false, false]);
  });

  it('follows a stop signal, in nested holds too, until it is released', async () => {
    const { lock } = newCore();
    const stop = new AbortController();
    const outer = await lock('a');
    outer.holds[0].stopSignal = stop.signal;
    const ended = await outer.run(() => lock('a'));
    void ended.signal;
    await ended.unlock();
    expect(getEventListeners(stop.signal, 'abort')).toEqual([]);
    const inner = await outer.run(() => lock('a'));
    const { signal } = inner;
    stop.abort('over');
    expect([signal.reason, outer.signal.reason, ended.signal.aborted]).toEqual(['over', 'over', false]);
  });

  it('can be aborted with the hold left as it is', async () => {
    const { lock, isLocked } = newCore();
    const [watched, unwatched] = [await lock('a'), await lock('b')];
    const { signal } = watched;
    for (const handle of [watched, unwatched]) handle.abort('it is over');
    expect([signal.reason.message, unwatched.signal.reason.lockName]).toEqual(['Lost "a": it is over.', 'b']);
    expect(isLocked('a')).toBe(true);
  });

  it('P2: aborts before a revoked lock is freed, and not once it has been released', async () => {
    const { lock, isLocked } = newCore();
    const [revoked, done] = [await lock('a'), await lock('b')];
    const seen = [];
    revoked.signal.addEventListener('abort', () => seen.push(isLocked('a')));
    await done.unlock();
    for (const handle of [revoked, done]) handle.revoke('it is over');
    await nextTurn();
    expect([seen, isLocked('a'), done.signal.aborted]).toEqual([[true], false, false]);
  });
});

describe('a handle', () => {
  it('P1: runs and extends nothing once it is lost or released', async () => {
    const { lock, coordinator } = newCore();
    const [lost, done] = [await lock('a', { leaseTime: 100 }), await lock('b')];
    await done.unlock();
    blockEventLoop(90);
    for (const [handle, type] of [
      [lost, LockLostError],
      [done, LockNotHeldError],
    ]) {
      expect(() => handle.assertHeld()).toThrow(type);
      await expect(handle.run(() => 'entered')).rejects.toThrow(type);
      await expect(handle.extend(1000)).rejects.toThrow(type);
    }
    expect(await failureOf(done.extend(1))).toMatchObject({
      lockName: 'b',
      message: expect.stringMatching(/released/),
    });
    expect(hasWork(coordinator.bodies)).toBe(false);
  });

  it('P4: frees every lock, and reports a loss among them once', async () => {
    const { lock, vanish, isLocked } = newCore();
    const handle = await lock(['a', 'b', 'c']);
    vanish('b');
    expect((await failureOf(handle.unlock())).lockName).toBe('b');
    await handle.unlock();
    expect(['a', 'c'].filter(isLocked)).toEqual([]);
  });

  it('P4: gives a loss with the result of a body that completed', async () => {
    const { withLock, server } = newCore({ lockWatchdogTimeout: 300 });
    const error = await failureOf(withLock('a', () => (server.beginOutage(), elapse(300).then(() => 42))));
    expect(error).toMatchObject({ lockName: 'a', completed: true, result: 42, cause: { code: 'REDIS_UNAVAILABLE' } });
    expect(error.message).toMatch(/^Lost "a".*The body completed/);
  });

  it('extends all its locks, by whole milliseconds', async () => {
    const { lock, server } = newCore();
    await (await lock(['a', 'b'], { leaseTime: 100 })).extend(999.5);
    expect(['a', 'b'].map((name) => server.entry(name).lock.expiry())).toEqual([1000, 1000]);
  });

  it('refuses to extend by anything but a positive number', async () => {
    const handle = await newCore().lock('a');
    for (const ms of [0, -1, NaN, Infinity, '5']) await expect(handle.extend(ms)).rejects.toThrow(ConfigError);
    expect(await failureOf(handle.extend(0))).toMatchObject({
      lockName: 'a',
      message: expect.stringMatching(/positive/),
    });
    await handle.extend(Number.MAX_SAFE_INTEGER);
  });

  it('is released by disposal', async () => {
    const { lock, isLocked } = newCore();
    await (await lock('a'))[Symbol.asyncDispose]();
    expect(isLocked('a')).toBe(false);
  });

  it('shows its name and token, and nothing of its client', async () => {
    const { lock } = newCore();
    const [one, list] = [await lock('a', { kind: 'fenced' }), await lock(['b', 'c'], { kind: 'fenced' })];
    expect([typeof one.token, list.token]).toEqual(['number', undefined]);
    expect(inspect(list)).not.toMatch(/coordinator/);
    expect([one.holds[0].handle === one, one.holdsNamed('b'), list.holdsNamed('a')]).toEqual([true, [], []]);
  });

  it('calls its owner before the release, once even if the owner ends it, and others after', async () => {
    const { lock, isLocked } = newCore();
    const handle = await lock('a');
    const calls = [];
    handle.beforeRelease(() => calls.push(['before', isLocked('a')]) === 1 && handle.end());
    handle.onEnd(() => calls.push(['after', isLocked('a')]));
    const events = await eventsDuring('released', () => handle.end().then(() => handle.end()));
    expect(events).toHaveLength(1);
    expect(calls).toEqual([
      ['before', true],
      ['before', true],
      ['after', false],
    ]);
  });

  it('ends once if a listener unlocks it while the release notices a loss', async () => {
    const { lock } = newCore();
    const handle = await lock(['a', 'b'], { leaseTime: 100 });
    handle.signal.addEventListener('abort', () => handle.end());
    blockEventLoop(90);
    const events = await eventsDuring('released', () => handle.end().then(nextTurn));
    expect(events.map(({ error }) => error.code)).toEqual(['LOCK_LOST']);
  });

  it('publishes how long it was waited for and held, and whether all of it was re-entered', async () => {
    const { lock, withLock } = newCore();
    await elapse(5);
    await lock('a', { leaseTime: 100 });
    const work = () =>
      withLock('a', () => withLock('a', () => withLock(['a', 'b'], () => elapse(30))), { label: 'Job.run' });
    let acquired;
    const released = await eventsDuring('released', async () => (acquired = await eventsDuring('acquired', work)));
    expect(acquired.map(({ name, reentered }) => [name, reentered])).toEqual([
      ['a', false],
      ['a', true],
      ['a,b', false],
    ]);
    const { handle, waitTime, ...common } = acquired[0];
    expect(common).toEqual({ name: 'a', kind: 'plain', connection: 'main', label: 'Job.run', reentered: false });
    expect([Math.floor(waitTime / 10), handle.name]).toEqual([10, 'a']);
    expect({ ...released[2], handle: undefined }).toEqual({ ...common, holdTime: 30 });
  });

  it("lets a tracer wrap its body, inside the body's scope", async () => {
    tracing.aroundBody = (handle, body) => Promise.all([currentLock() === handle, body()]) as never;
    try {
      expect(await newCore().withLock('a', ({ name }) => name)).toEqual([true, 'a']);
    } finally {
      tracing.aroundBody = undefined;
    }
  });
});

describe('a lazy result', () => {
  function* count() {}
  async function* stream() {}

  it('is an Observable or a generator, and nothing that only resembles one', async () => {
    expect([new Observable(), count(), stream()].map(lazinessOf)).toEqual([
      'an Observable',
      'a generator',
      'a generator',
    ]);
    const tagged = ['GeneratorFunction', 'IdGenerator'].map((tag) => ({ [Symbol.toStringTag]: tag }));
    const strict = new Proxy({}, { get: () => expect('a getter').toBe('not run') });
    const others = [null, 5, count, new Map(), { lift() {} }, { subscribe() {}, lift: 1 }, strict, ...tagged];
    expect(others.filter(lazinessOf)).toEqual([]);
  });

  it('draws one warning for each body, with advice', async () => {
    const { lock, warnings } = newCore();
    const handle = await lock('a');
    for (const body of [() => 5, count, count, () => new Observable()]) await handle.run(body);
    expect(warnings).toEqual([
      expect.stringMatching(/under "a" returned a generator.*Loop over it/),
      expect.stringMatching(/returned an Observable.*locks\.observe/),
    ]);
  });

  it('that is a thenable starts inside the scope', async () => {
    expect(await newCore().withLock('a', () => ({ then: (resolve) => resolve(currentLock()?.name) }))).toBe('a');
  });
});
