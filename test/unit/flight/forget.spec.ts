// No call gets a result or a failure from before a `forget` that it has seen resolve.
import { virtualTest as test } from '../../support/virtual-time.mjs';
import { elapse, nextTurn, times } from '../../support/wait.mjs';
import { isPending } from '../core.js';
import { never, newProcess } from './rig.js';

const NOT_FOUND = new Error('not found');

/** A load, a caller who came before it began, and one who came during it. Nothing wakes them but the load's end. */
async function loadWithWaiters() {
  const here = newProcess();
  here.isMuted = true;
  const [load, early] = await times(2, () => here.start());
  return { here, load, early, late: await here.start() };
}

describe('a result', () => {
  test('goes to every waiter of its process once it is stored, with no further request', async () => {
    const { here, load, early, late } = await loadWithWaiters();
    const attempts = here.count('attempt');
    await load.finish('value');
    expect(await Promise.all([load.result, early.result, late.result])).toEqual(['value', 'value', 'value']);
    expect([performance.now(), here.count('attempt'), here.count('release')]).toEqual([0, attempts, 0]);
  });

  test('that forget overtook goes only to those who came before its load', async () => {
    const { here, load, early, late } = await loadWithWaiters();
    await here.neighbour().forget();
    const after = await here.start();
    await load.finish('old');
    expect([await load.result, await early.result]).toEqual(['old', 'old']);
    await Promise.all([late.finish('new'), after.finish('new')]);
    expect([await late.result, await after.result]).toEqual(['new', 'new']);
    expect(here.warnings).toEqual([]);
  });

  test('that forget overtook does not go to a caller who waits behind the new load', async () => {
    const here = newProcess();
    const old = await here.start();
    await here.forget();
    const [fresh, behind] = [await here.start(), await here.start()];
    await old.finish('old');
    expect(await isPending(behind.result)).toBe(true);
    await fresh.finish('new');
    expect([await old.result, await behind.result, behind.hasBegun]).toEqual(['old', 'new', false]);
  });

  test('does not go to a caller who came after it was sent to the store', async () => {
    const { here, load, late } = await loadWithWaiters();
    const deliver = here.holdReply('store');
    await load.finish('old');
    await here.neighbour().forget();
    const after = await here.start();
    await deliver();
    await after.finish('new');
    expect([await late.result, await after.result]).toEqual(['old', 'new']);
  });

  test('that an attempt found does not go to a caller who came after the attempt was sent', async () => {
    const here = newProcess();
    const there = here.neighbour();
    const load = await there.start();
    const before = await here.start();
    const deliver = here.holdReply('attempt');
    await load.finish('old');
    await there.forget();
    const after = await here.start();
    await deliver();
    await after.finish('new');
    expect([await before.result, await after.result]).toEqual(['old', 'new']);
  });

  test('that a read found goes only to those who came before the read was sent', async () => {
    const here = newProcess();
    await here.get(() => 'old');
    const deliver = here.holdReply('read');
    const before = times(3, () => here.get(never));
    await nextTurn();
    await here.neighbour().forget();
    const after = times(3, () => here.get(() => 'new'));
    await nextTurn();
    expect(here.count('read')).toBe(2);
    await deliver();
    expect([await before, await after]).toEqual([Array(3).fill('old'), Array(3).fill('new')]);
    expect(here.count('read')).toBe(3);
  });

  test('that a read found does not go to a caller who came after it, though it had waited for another read', async () => {
    const here = newProcess();
    const [first, second] = [here.holdReply('read'), here.holdReply('read')];
    await here.neighbour().get(() => 'old');
    const before = [here.get(never), await nextTurn().then(() => [here.get(never)])].flat();
    await first();
    await here.neighbour().forget();
    const after = here.get(() => 'new');
    await nextTurn();
    expect(here.count('read')).toBe(2);
    await second();
    expect(await Promise.all([...before, after])).toEqual(['old', 'old', 'new']);
  });

  test('of a refresh that forget overtook is not stored', async () => {
    for (const refresh of ['background', 'inline']) {
      const here = newProcess();
      await here.get(() => 'stale', { ttl: 1, staleFor: 60_000 });
      await elapse(1);
      const refreshing = await here.start({ refresh });
      await here.forget();
      await refreshing.finish('old');
      expect(await here.get(() => 'new')).toBe('new');
    }
  });

  test('of a load that forget overtook is still renewed, and is lost only with its lease', async () => {
    const here = newProcess({ lockWatchdogTimeout: 300 });
    const load = await here.start();
    const [lease] = here.coordinator.leasesOn('rates');
    await elapse(150);
    expect(lease.keepsOthersOut).toBe(true);
    await here.forget();
    await elapse(1000);
    expect([load.signal.aborted, lease.keepsOthersOut]).toEqual([false, false]);
    here.vanish('rates');
    await elapse(100);
    expect(load.signal.aborted).toBe(true);
  });
});

describe('a failure', () => {
  test('goes to every waiter of its process while no forget has come, and is not stored', async () => {
    const { here, load, early, late } = await loadWithWaiters();
    await load.fail(NOT_FOUND);
    for (const { result } of [load, early, late]) await expect(result).rejects.toBe(NOT_FOUND);
    expect(await here.get(() => 'next', { waitTime: 0 })).toBe('next');
  });

  test('costs no check if nobody came during the load', async () => {
    const here = newProcess();
    const [load, early] = await times(2, () => here.start());
    await load.fail(NOT_FOUND);
    await expect(early.result).rejects.toBe(NOT_FOUND);
    expect(here.count('isCurrent')).toBe(0);
  });

  const doubts = {
    'a forget has come': (here) => here.neighbour().forget(),
    'the check gets no answer': (here) => here.fail('isCurrent'),
  };
  for (const [doubt, cause] of Object.entries(doubts)) {
    test(`goes only to those who came before the load, if ${doubt}`, async () => {
      const { here, load, early, late } = await loadWithWaiters();
      await cause(here);
      await load.fail(NOT_FOUND);
      await expect(early.result).rejects.toBe(NOT_FOUND);
      await late.finish('found');
      expect(await late.result).toBe('found');
    });
  }

  test('does not go to a caller who came after the check was sent', async () => {
    const { here, load, late } = await loadWithWaiters();
    const deliver = here.holdReply('isCurrent');
    await load.fail(NOT_FOUND);
    await here.neighbour().forget();
    const after = await here.start();
    await deliver();
    await expect(late.result).rejects.toBe(NOT_FOUND);
    await after.finish('found');
    expect(await after.result).toBe('found');
  });

  test('goes to nobody else once another load has the lock', async () => {
    const { here, load, early } = await loadWithWaiters();
    const there = here.neighbour();
    await there.forget();
    const fresh = await there.start();
    await elapse(1000);
    await load.fail(NOT_FOUND);
    await fresh.finish('found');
    expect(await early.result).toBe('found');
  });

  test('of an old load leaves the new one to share its own', async () => {
    const here = newProcess();
    const old = await here.start();
    await here.forget();
    const [fresh, behind] = [await here.start(), await here.start()];
    await old.fail(new Error('old'));
    await fresh.fail(NOT_FOUND);
    await expect(behind.result).rejects.toBe(NOT_FOUND);
  });
});
