import { AsyncResource } from 'node:async_hooks';
import { Busy } from '../../../lib/core/contract/busy.js';
import { LockLostError } from '../../../lib/core/contract/errors.js';
import { currentLock, runAsOwner } from '../../../lib/core/reentry/current.js';
import { currentScope } from '../../../lib/core/reentry/scope.js';
import { countTimers, virtualTest as it } from '../../support/virtual-time.mjs';
import { blockEventLoop, elapse, failureOf, gate, nextTurn, times } from '../../support/wait.mjs';
import { hasWork, isPending, newCore } from '../core.js';

const [READ, WRITE, FENCED] = ['read', 'write', 'fenced'].map((kind) => ({ kind }));
const AT_ONCE = { waitTime: 0 };

/** Gives a way to run code in the present scope, from anywhere and at any later time. */
const here = () => AsyncResource.bind((body) => body());

describe('a scope', () => {
  it('re-enters the locks of every scope around it, and no others', async () => {
    const core = newCore();
    const other = newCore({}, core.server);
    await core.lock('d');
    const enter = async (name, { lock } = core) => !((await lock(name, AT_ONCE)) instanceof Busy);
    const tryAll = () => Promise.all([enter('a'), enter('b'), enter('c'), enter('d'), enter('a', other)]);
    expect(await core.withLock(['a', 'b'], () => core.withLock('c', tryAll))).toEqual([true, true, true, false, false]);
  });

  it('keeps its rights when a nested scope of the same name has ended', async () => {
    const { withLock } = newCore();
    await withLock('a', async () => {
      await withLock('a', () => undefined);
      await withLock('a', () => undefined, AT_ONCE);
    });
  });

  it('reaches outwards through any depth, and through an owner', async () => {
    const { withLock } = newCore();
    const reenter = () => withLock('a', () => 'inside', AT_ONCE);
    const deeper = async () => [await withLock('c', () => withLock('d', reenter)), await reenter()];
    expect(await withLock('a', () => withLock('b', deeper))).toEqual(['inside', 'inside']);
    expect(await withLock('a', () => runAsOwner(reenter))).toBe('inside');
  });

  it('finds a name on each of two clients', async () => {
    const cores = [newCore(), newCore()];
    const reenter = () => Promise.all(cores.map(({ withLock }) => withLock('a', () => 'inside', AT_ONCE)));
    const refs = cores.map(({ ref }) => ref('a'));
    expect(await cores[0].withLock(refs, reenter)).toEqual(['inside', 'inside']);
  });

  it('P1: gives no rights once its body has ended, though the lock is still held', async () => {
    const handle = await newCore().lock('a');
    const { coordinator } = handle.holds[0].ref;
    const late = await handle.run(here);
    expect([late(currentLock), hasWork(coordinator.bodies)]).toEqual([undefined, false]);
  });

  it('P1: gives no rights once its hold has been released', async () => {
    const { lock, withLock } = newCore();
    const handle = await lock('a');
    await handle.run(async () => {
      await handle.unlock();
      await lock('a');
      expect([currentLock(), await lock('a', AT_ONCE)]).toEqual([undefined, expect.any(Busy)]);
    });
    await withLock('b', async () => {
      const late = await withLock('c', here);
      await lock('c');
      expect(await late(() => lock('c', AT_ONCE))).toBeInstanceOf(Busy);
      await late(() => withLock('b', () => undefined, AT_ONCE));
    });
  });

  it('P10: counts as running on each of its clients', async () => {
    const cores = [newCore(), newCore()];
    const running = () => cores.map(({ coordinator }) => hasWork(coordinator.bodies));
    const refs = cores.map(({ ref }) => ref('a'));
    expect(await cores[0].withLock('a', running)).toEqual([true, false]);
    expect(await cores[0].withLock(refs, running)).toEqual([true, true]);
    expect(running()).toEqual([false, false]);
  });

  it('keeps no ended scope alive, nor the names that those held', async () => {
    const { withLock } = newCore();
    const late = await withLock('a', here);
    expect(await late(() => withLock('a', () => currentScope().outer))).toBeUndefined();
    await withLock('a', async () => {
      await withLock('b', () => undefined);
      expect(['a', 'b'].map((name) => currentScope().mayHold(name))).toEqual([true, false]);
    });
  });
});

describe('the current lock', () => {
  it('is the innermost, or the innermost that holds a name', async () => {
    const { withLock } = newCore();
    const look = () => [undefined, 'a', 'a,b', 'c', 'd'].map((name) => currentLock(name)?.name);
    expect(await withLock(['a', 'b'], () => withLock('c', look))).toEqual(['c', 'a,b', 'a,b', 'c', undefined]);
    expect(await withLock(['a', 'b'], (handle) => currentLock('a') === handle)).toBe(true);
  });

  it("is not hidden by a feature's hold", async () => {
    const { withLock, ref } = newCore();
    const load = { ...ref('b'), namespace: { title: 'load', mark: {} } };
    expect(await withLock('a', () => withLock(load, () => currentLock().name))).toBe('a');
  });

  it("of a fenced list shows the member's token, and acts on the whole", async () => {
    const { lock, isLocked } = newCore();
    for (const end of ['unlock', Symbol.asyncDispose]) {
      const list = await lock(['a', 'b'], { ...FENCED, leaseTime: 100 });
      const member = await list.run(() => currentLock('b'));
      expect([member.name, member.token]).toEqual(['a,b', list.holds[1].lease.token]);
      expect(member.signal).toBe(list.signal);
      await member.extend(1000);
      await elapse(500);
      expect(await member.run(() => currentLock() === list)).toBe(true);
      await member[end]();
      expect(() => member.assertHeld()).toThrow(/released/);
      expect(isLocked('a')).toBe(false);
    }
  });
});

describe('nested holds', () => {
  it('P1: keep the lock until the last has ended', async () => {
    const { lock, isLocked } = newCore();
    const outer = await lock('a');
    expect(outer.holds[0].isShared).toBe(false);
    const middle = await outer.run(() => lock('a'));
    const inner = await middle.run(() => lock('a'));
    expect([outer, inner].map(({ holds }) => holds[0].isShared)).toEqual([true, true]);
    await Promise.all([outer.unlock(), middle.unlock()]);
    expect(isLocked('a')).toBe(true);
    await inner.unlock();
    expect(isLocked('a')).toBe(false);
  });

  it('know which of them they are within', async () => {
    const { lock } = newCore();
    const chain = [await lock('a', READ)];
    while (chain.length < 4) chain.push(await chain.at(-1).run(() => lock('a', READ)));
    const cousin = await chain[0].run(() => lock('a', READ));
    const within = ({ holds }) => [...chain, cousin].map((other) => holds[0].isWithin(other.holds[0]));
    expect(within(chain[3])).toEqual([true, true, true, true, false]);
    expect(within(chain[1])).toEqual([true, true, false, false, false]);
  });

  it('take turns in order, and wait for what a sibling left running', async () => {
    const { withLock } = newCore();
    const entered = [];
    const enter = (who) => (entered.push([who, performance.now()]), elapse(10));
    await withLock('a', () =>
      Promise.all([
        withLock('a', () => void withLock('a', () => enter('left running'))),
        ...['second', 'third'].map((who) => withLock('a', () => enter(who))),
      ]),
    );
    expect(entered).toEqual([
      ['left running', 0],
      ['second', 10],
      ['third', 20],
    ]);
  });

  it('read together, but not beside a writer or ahead of one that waits', async () => {
    const { withLock } = newCore();
    const enter = (kind) => withLock('a', () => elapse(10).then(() => performance.now()), kind);
    const ends = await withLock('a', () => Promise.all([READ, READ, WRITE, READ, READ].map(enter)), WRITE);
    expect(ends).toEqual([10, 10, 20, 30, 30]);
  });

  it('let in thousands of readers without running out of stack', async () => {
    const { lock } = newCore();
    const outer = await lock('a', WRITE);
    const writer = await outer.run(() => lock('a', WRITE));
    const { queue } = outer.holds[0];
    const { request, ref } = writer.holds[0];
    for (let i = 0; i < 20_000; i++) {
      queue.join({ ref, writes: false }, request);
      if (i % 500 === 0) await nextTurn();
    }
    await writer.unlock();
    expect(queue.inside.size).toBe(20_000);
  });

  it('let readers in when the writer ahead of them gives up', async () => {
    const { lock } = newCore();
    const calls = [READ, { ...WRITE, waitTime: 50 }, READ];
    const outer = await lock('a', WRITE);
    const [, writer] = await outer.run(() => Promise.all(calls.map((options) => lock('a', options))));
    expect([writer instanceof Busy, performance.now()]).toEqual([true, 50]);
  });

  it('P8: are told busy at their waitTime, and leave nothing behind', async () => {
    const { lock, coordinator, isLocked } = newCore();
    const outer = await lock('a');
    const inner = await outer.run(() => lock('a', AT_ONCE));
    expect((await outer.run(() => lock('a', AT_ONCE))).toError().message).toMatch(/"a" is held by this process/);
    expect(performance.now()).toBe(0);
    const waiting = outer.run(() => lock('a', { waitTime: 50 }));
    const waits = [...coordinator.waitSources].flatMap((place) => [...place.all()]);
    expect(waits.map(({ ref }) => ref.name)).toEqual(['a']);
    expect([(await waiting) instanceof Busy, performance.now()]).toEqual([true, 50]);
    await Promise.all([inner.unlock(), outer.unlock()]);
    expect([coordinator.waitSources.size, countTimers(), isLocked('a')]).toEqual([0, 0, false]);
  });

  it('P1: that wait are all rejected by a loss, each time that there are some', async () => {
    const { lock } = newCore();
    const outer = await lock('a', { ...WRITE, leaseTime: 1000 });
    await outer.run(async () => {
      await lock('a', READ);
      await lock('a', { ...WRITE, waitTime: 10 });
      const waiting = Promise.all([WRITE, READ].map((kind) => failureOf(lock('a', kind))));
      await lock('a', { ...WRITE, waitTime: 10 });
      const errors = await waiting;
      expect([errors.map(({ code }) => code), performance.now()]).toEqual([['LOCK_LOST', 'LOCK_LOST'], 900]);
    });
  });

  it('P6: stop listening to the lease, and keep no timer, once nobody waits', async () => {
    const { withLock, lock, coordinator } = newCore();
    const outer = await lock('a');
    const timers = countTimers();
    await outer.run(() => times(3, () => withLock('a', nextTurn)));
    await outer.run(() => lock('a'));
    expect([countTimers(), coordinator.waitSources.size, outer.holds[0].lease.onLoss.size]).toEqual([timers, 0, 0]);
  });

  it('P4: report a loss as they end', async () => {
    const { lock } = newCore();
    const inner = await (await lock('a', { leaseTime: 100 })).run(() => lock('a'));
    blockEventLoop(90);
    await expect(inner.unlock()).rejects.toThrow(LockLostError);
  });

  it('do not warn of a wait that has a waitTime, or has ended', async () => {
    const { lock, withLock, warnings } = newCore();
    await withLock('a', async () => {
      await lock('a');
      await Promise.all([lock('a', { waitTime: 60_000 }), failureOf(lock('a', { signal: AbortSignal.timeout(5000) }))]);
      expect(warnings).toEqual([]);
      void lock('a');
      await elapse(10_001);
      expect(warnings).toHaveLength(1);
    });
  });

  it('warn of a sibling that has waited 10 s, though an earlier one has left', async () => {
    const { lock, withLock, warnings } = newCore();
    await withLock('a', async () => {
      await lock('a');
      void lock('a', { waitTime: 60_000 });
      void lock('a', { signal: AbortSignal.timeout(5000) }).catch(() => undefined);
      await elapse(9000);
      void lock('a');
      await elapse(2000);
      expect(warnings).toEqual([]);
      await elapse(7999);
      expect(warnings).toEqual([]);
      await elapse(2);
      expect(warnings).toEqual([expect.stringMatching(/Still waiting after 10 s for "a"/)]);
    });
  });
});

describe('a read inside a write', () => {
  async function nested(options = {}) {
    const core = newCore();
    const write = await core.lock('a', { ...WRITE, ...options });
    const rival = newCore({}, core.server);
    const mayEnter = (kind) =>
      rival.withLock('a', () => true, { ...kind, ...AT_ONCE }).catch((error) => error.code !== 'LOCK_BUSY');
    return { ...core, write, mayEnter };
  }

  it('lets other readers in once the last write has ended, and no sooner', async () => {
    const { lock, write, mayEnter } = await nested();
    const inner = await write.run(() => lock('a', WRITE));
    const [short, long] = await inner.run(() => times(2, () => lock('a', READ)));
    await short.unlock();
    await write.unlock();
    expect(await mayEnter(READ)).toBe(false);
    await inner.unlock();
    expect([await mayEnter(READ), await mayEnter(WRITE)]).toEqual([true, false]);
    await long.unlock();
    expect(await mayEnter(WRITE)).toBe(true);
  });

  it('P4: has the write report a loss that the downgrade finds', async () => {
    const { lock, write, vanish } = await nested();
    await write.run(() => lock('a', READ));
    vanish('a');
    await expect(write.unlock()).rejects.toThrow(LockLostError);
  });

  it('P2: does not downgrade a hold that is lost', async () => {
    const { lock, write, mayEnter } = await nested({ leaseTime: 1000 });
    await write.run(() => lock('a', READ));
    await elapse(900);
    await expect(write.unlock()).rejects.toThrow(LockLostError);
    expect(await mayEnter(READ)).toBe(false);
  });

  it('keeps a later write waiting', async () => {
    const { lock, withLock, write } = await nested();
    const finish = gate();
    const reading = write.run(() => withLock('a', () => finish.opened, READ));
    const writing = write.run(() => lock('a', WRITE));
    expect(await isPending(writing)).toBe(true);
    finish.open();
    await Promise.all([reading, writing]);
  });
});
