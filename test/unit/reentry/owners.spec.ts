import { Busy } from '../../../lib/core/contract/busy.js';
import { runAsOwner } from '../../../lib/core/reentry/current.js';
import { countHolds } from '../../../lib/core/reentry/ownership.js';
import { currentScope } from '../../../lib/core/reentry/scope.js';
import { virtualTest } from '../../support/virtual-time.mjs';
import { blockEventLoop, elapse, gate, nextTurn, times } from '../../support/wait.mjs';
import { isPending, newCore } from '../core.js';

const AT_ONCE = { waitTime: 0 };
const [READ, WRITE] = ['read', 'write'].map((kind) => ({ kind }));

/** Runs `body` as an owner. */
const it = (title, body) =>
  virtualTest(title, async () => {
    const core = newCore();
    const count = (name, kind = 'plain') => countHolds(currentScope(), core.ref(name, kind) as never);
    await expect(runAsOwner(() => body({ ...core, count, owner: currentScope().owner }))).resolves.toBeUndefined();
  });

const isBusy = async (call) => (await call) instanceof Busy;

describe('an owner', () => {
  it('counts its locks by name, and frees one with its last hold', async ({ lock, count, isLocked, owner }) => {
    const handles = [await lock('a'), await lock('a'), await lock('a'), await lock('b')];
    expect([count('a'), count('b'), count('c'), [...owner.holds()].length]).toEqual([3, 1, 0, 4]);
    await Promise.all([handles[0].unlock(), handles[2].unlock()]);
    expect([count('a'), isLocked('a')]).toEqual([1, true]);
    await Promise.all([handles[1].unlock(), handles[3].unlock()]);
    expect([isLocked('a'), [...owner.holds()], owner.byName.size]).toEqual([false, [], 0]);
  });

  it('lists its holds of one lock from either end', async ({ lock, ref, owner }) => {
    const handles = [await lock('a'), await lock('a')];
    await newCore().lock('a');
    const order = (from) => [...owner.holdsOn(ref('a'), from)].map(({ handle }) => handles.indexOf(handle));
    expect([order(undefined), order('last')]).toEqual([
      [0, 1],
      [1, 0],
    ]);
  });

  it('P1: shares nothing with an owner inside it, nor a hold that is not reentrant', async ({ lock }) => {
    await lock('a');
    await lock('b', { reentrant: false });
    expect([await isBusy(runAsOwner(() => lock('a', AT_ONCE))), await isBusy(lock('b', AT_ONCE))]).toEqual([
      true,
      true,
    ]);
  });

  it('has scoped calls take turns, under whichever of its holds is left', async ({ lock, withLock }) => {
    const [first] = [await lock('a'), await lock('a')];
    const work = () => withLock('a', () => elapse(10).then(() => performance.now()));
    const early = work();
    await first.unlock();
    expect(await Promise.all([early, work()])).toEqual([10, 20]);
  });

  it('lets all its waiting branches in when one gets the lock', async ({ lock, server, count, owner }) => {
    await newCore({}, server).lock('a', { leaseTime: 100 });
    const waiting = times(3, () => lock('a'));
    expect(await isBusy(lock('a', { waitTime: 10 }))).toBe(true);
    await waiting;
    expect([count('a'), owner.waiting.size]).toEqual([3, 0]);
  });

  it('P1: keeps what a branch took in its body from the others, until that body ends', async ({ lock, withLock }) => {
    const finish = gate();
    const branch = withLock('a', () => lock('a').then(() => finish.opened));
    await nextTurn();
    const others = [lock('a'), withLock('a', () => 'inside')];
    expect(await Promise.all(others.map(isPending))).toEqual([true, true]);
    finish.open();
    await Promise.all([branch, ...others]);
    expect(performance.now()).toBe(0);
  });

  it('P1: makes a call in a scope re-enter that scope, not the hold around it', async ({ lock, withLock }) => {
    await lock('a');
    await withLock('a', () => withLock('a', () => undefined, AT_ONCE));
    await withLock('a', async () => {
      const handles = [await lock('a', AT_ONCE), await lock('a', AT_ONCE)];
      await withLock('a', () => undefined, AT_ONCE);
      await Promise.all(handles.map((handle) => handle.unlock()));
    });
  });

  it("P1: does not let a scope re-enter what a sibling's scope took", async ({ lock, withLock }) => {
    await lock('a', WRITE);
    const parents = await times(2, () =>
      withLock(
        'a',
        async ({ holds }) => (await nextTurn(), (await lock('a', READ)).holds[0].parent === holds[0]),
        READ,
      ),
    );
    expect(parents).toEqual([true, true]);
  });

  it('does not cost a branch its place when an unrelated hold comes or goes', async ({ lock, withLock, server }) => {
    const [rival, elsewhere] = [newCore({}, server), newCore()];
    await runAsOwner(() => rival.lock('a', { leaseTime: 100 }));
    const order = [];
    const waiting = [
      withLock('a', () => order.push('own')),
      runAsOwner(() => withLock('a', () => order.push('other'))),
    ];
    await (await elsewhere.lock('a')).unlock();
    await Promise.all(waiting);

    const taking = lock('b', { reentrant: false });
    const behind = [withLock('b', () => order.push('own')), runAsOwner(() => withLock('b', () => order.push('other')))];
    const held = await taking;
    await held.run(() => withLock('b', () => undefined));
    await held.unlock();
    await Promise.all(behind);
    expect(order).toEqual(['own', 'other', 'own', 'other']);
  });

  it('P1: shares with a detached scope only what was taken inside that', async ({ lock, withLock }) => {
    await lock('owned');
    const reach = () => Promise.all(['around', 'owned', 'inside'].map((name) => lock(name, AT_ONCE).then(isBusy)));
    const detaching = async () => {
      await withLock('nested', () => lock('inside'));
      const before = await withLock('owned', () => 'inside', AT_ONCE);
      currentScope().detach();
      return [before, await reach(), await withLock('nested', reach)];
    };
    const cutOff = [true, true, false];
    expect(await withLock('around', () => withLock('load', detaching))).toEqual(['inside', cutOff, cutOff]);
  });

  it('counts reads and writes apart, and no hold that is lost', async ({ lock, count }) => {
    await lock('a', { ...WRITE, leaseTime: 100 });
    await times(2, () => lock('a', READ));
    expect([count('a', 'write'), count('a', 'read')]).toEqual([1, 2]);
    blockEventLoop(90);
    expect(count('a', 'write')).toBe(0);
  });
});

describe('with no owner, the count of holds', () => {
  virtualTest("is of the scopes around, and of the open ones that the caller's scope took by hand", async () => {
    const { lock, withLock, ref } = newCore();
    const count = () => countHolds(currentScope(), ref('a', 'read') as never);
    const finish = gate();
    expect(count()).toBe(0);
    const outer = await lock('a', READ);
    await outer.run(() => lock('a', READ));
    await outer.run(async () => {
      const sibling = withLock('a', () => finish.opened, READ);
      const own = await lock('a', READ);
      expect([count(), await withLock('a', count, READ)]).toEqual([2, 2]);
      await own.run(() => lock('a', READ));
      await own.unlock();
      expect(count()).toBe(1);
      finish.open();
      await sibling;
    });
  });
});
