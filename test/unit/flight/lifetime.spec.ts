// How long a result is served, and how a stale one is refreshed.
import { currentLock, runAsOwner } from '../../../lib/core/reentry/current.js';
import { virtualTest as test } from '../../support/virtual-time.mjs';
import { elapse, failureOf, nextTurn, times } from '../../support/wait.mjs';
import { eventsDuring, isPending } from '../core.js';
import { NAME, never, newProcess } from './rig.js';

const STALE = { ttl: 10, staleFor: 50_000 };
const DOWN = new Error('the database is down');

async function withStaleResult(options = STALE) {
  const here = newProcess();
  await here.get(() => 'stale', options);
  await elapse(options.ttl);
  return here;
}

describe('ttl', () => {
  for (const [form, ttl] of Object.entries({ 'a number': 100, 'a function': ({ at }) => at.getTime() - 0.5 })) {
    test(`as ${form} is how long the result is served`, async () => {
      const here = newProcess();
      await here.get(() => ({ at: new Date(100) }), { ttl });
      await elapse(99);
      expect(await here.get(never)).toHaveProperty('at');
      await elapse(1);
      expect(await here.get(() => 'next')).toBe('next');
    });
  }

  for (const ttl of [0, () => 0, () => -5]) {
    test(`of ${ttl} serves those who were waiting in any process and nobody later, whatever staleFor is`, async () => {
      const here = newProcess();
      const there = here.neighbour();
      const load = await here.start({ ttl, staleFor: 60_000 });
      const waiting = [here.get(never), there.get(never), there.get(never)];
      await nextTurn();
      await load.finish('shared');
      expect(await Promise.all(waiting)).toEqual(['shared', 'shared', 'shared']);
      expect(await there.get(() => 'later')).toBe('later');
    });
  }

  test('has run out for a caller who came later, but not for one who waits beside it', async () => {
    const here = newProcess();
    here.isMuted = true;
    const load = await here.neighbour().start({ ttl: 0 });
    const waiting = await here.start();
    await load.finish('first');
    const later = here.get(() => 'second');
    expect([await waiting.result, await later]).toEqual(['first', 'second']);
  });

  test('may be endless', async () => {
    const here = newProcess();
    await here.get(() => 'kept', { ttl: () => Infinity });
    expect(here.server.entry(NAME).flight['entry'].expiresAt).toBe(1e12);
  });

  for (const ttl of [never, () => NaN, () => '5', () => undefined, async () => 5]) {
    test(`that gives no number is refused, and nothing is stored: ${ttl}`, async () => {
      const here = newProcess();
      const message = expect.stringMatching(
        /(ttl gave no number of milliseconds|should not have loaded)\. Fix its ttl function/,
      );
      await expect(here.get(() => 1, { ttl })).rejects.toMatchObject({ code: 'INVALID_CONFIG', message });
      expect(await here.get(() => 2)).toBe(2);
    });
  }

  test('tells the store when a read is likely to need no clock', async () => {
    const here = newProcess();
    const lifetimes = [{ ttl: 3000 }, { ttl: () => 1, staleFor: 0 }, { ttl: 2999 }, { ttl: 3000, staleFor: 1 }];
    for (const options of lifetimes) await here.get(() => 1, options);
    expect(here.expectedFresh).toEqual([true, true, false, false]);
  });

  test('and staleFor together are the whole life', async () => {
    const here = await withStaleResult({ ttl: 10, staleFor: 20 });
    await elapse(19);
    expect(await here.get(never)).toBe('stale');
    await elapse(1);
    expect(await here.get(() => 'new')).toBe('new');
  });
});

describe('a refresh in the background', () => {
  test('begins before its caller is answered, and only once in all processes', async () => {
    const here = await withStaleResult();
    const steps = [];
    const load = () => (steps.push('load'), elapse(100).then(() => 'new'));
    const attempts = here.count('attempt');
    const first = here.get(load).then((value) => steps.push(value));
    expect(await times(3, () => here.get(never))).toEqual(['stale', 'stale', 'stale']);
    await first;
    expect([await here.neighbour().get(never), await here.get(never)]).toEqual(['stale', 'stale']);
    expect([steps, performance.now(), here.count('attempt') - attempts]).toEqual([['load', 'stale'], 10, 1]);
    await elapse(101);
    expect([await here.get(never), here.flights['withRedis'].size]).toEqual(['new', 0]);
  });

  test('is left to whoever got there first', async () => {
    for (const ending of ['still loading', 'stored', 'forgotten', 'stale again']) {
      const here = await withStaleResult();
      const deliver = here.holdReply('read');
      const slow = here.get(never);
      await nextTurn();
      const first = await here.neighbour().start(STALE);
      if (ending !== 'still loading') await first.finish('new');
      if (ending === 'forgotten') await here.forget();
      if (ending === 'stale again') await elapse(10);
      await deliver();
      expect([await slow, here.warnings, here.flights['withRedis'].size]).toEqual(['stale', [], 0]);
    }
  });

  test('is left to a later call if the store does not answer', async () => {
    const here = await withStaleResult();
    here.fail('attempt');
    expect([await here.get(never), performance.now(), here.warnings]).toEqual(['stale', 10, []]);
    await here.get(() => 'new');
    await nextTurn();
    expect(await here.get(never)).toBe('new');
  });

  test('counts as served, and has events of its own', async () => {
    const here = await withStaleResult();
    const served = await eventsDuring('served', async () => {
      const failed = await eventsDuring('loadFailed', () =>
        here.get(() => Promise.reject(DOWN), { label: 'job' }).then(nextTurn),
      );
      expect(failed).toEqual([
        { name: NAME, kind: 'plain', singleFlight: true, connection: 'main', label: 'job', error: DOWN },
      ]);
    });
    expect(served).toMatchObject([{ from: 'store' }]);
  });

  for (const [staleFor, pause] of [
    [50_000, 5000],
    [2000, 1000],
  ]) {
    test(`that fails is logged, and with a staleFor of ${staleFor} is tried again after ${pause} ms`, async () => {
      const here = await withStaleResult({ ttl: 10, staleFor });
      await (await here.start({ staleFor })).fail(DOWN);
      expect(here.warnings).toEqual([expect.stringMatching(/^Could not refresh "rates".*the database is down/)]);
      await elapse(pause - 1);
      expect((await here.start()).hasBegun).toBe(false);
      await elapse(1);
      expect((await here.start()).hasBegun).toBe(true);
    });
  }

  test('that fails after it was overtaken pauses nothing', async () => {
    const here = await withStaleResult();
    const overtaken = await here.start(STALE);
    await here.forget();
    await here.get(() => 'new', STALE);
    await overtaken.fail(DOWN);
    await elapse(10);
    expect((await here.start()).hasBegun).toBe(true);
  });

  test('serves the callers who came once the stale result had run out', async () => {
    const here = await withStaleResult({ ttl: 10, staleFor: 10 });
    const refresh = await here.start();
    await elapse(10);
    const waiting = await here.start();
    await refresh.finish('new');
    expect([await refresh.result, await waiting.result]).toEqual(['stale', 'new']);
  });

  test("has none of its caller's holds, not even a load", async () => {
    const here = await withStaleResult();
    let inner;
    const refresh = () => void (inner = here.get(() => 'second', { name: 'outer' }));
    await here.get(() => here.get(refresh), { name: 'outer' });
    expect(await inner).toBe('stale');
  });

  for (const [change, currentName] of Object.entries({ changes: () => 'other', throws: never })) {
    test(`whose name ${change} gives nothing to the store or to a waiter`, async () => {
      for (const end of [(load) => load.finish('wrong'), (load) => load.fail(DOWN)]) {
        const here = await withStaleResult({ ttl: 10, staleFor: 10 });
        const refresh = await here.start({ currentName });
        await elapse(10);
        const waiting = here.get(() => 'right');
        await nextTurn();
        await end(refresh);
        expect(await waiting).toBe('right');
        expect(here.warnings).toEqual([expect.stringMatching(/changed while it was loading|database is down/)]);
      }
    });
  }

  test('whose name is the same is stored', async () => {
    const here = await withStaleResult();
    await (await here.start({ currentName: () => NAME })).finish('new');
    expect(await here.get(never)).toBe('new');
  });
});

describe('an inline refresh', () => {
  test('keeps only its own caller waiting, and gives it the new result', async () => {
    const here = await withStaleResult();
    let name = NAME;
    const refresh = await here.start({ refresh: 'inline', currentName: () => name });
    name = 'other';
    expect([await here.get(never, { refresh: 'inline' }), await isPending(refresh.result)]).toEqual(['stale', true]);
    expect(await eventsDuring('served', () => refresh.finish('new'))).toEqual([]);
    expect([await refresh.result, await here.get(never)]).toEqual(['new', 'new']);
  });

  test('that begins after its name has changed gives the stale result, and leaves it there', async () => {
    const here = await withStaleResult();
    expect(await here.get(() => 'wrong', { refresh: 'inline', currentName: () => 'other' })).toBe('stale');
    expect(await here.get(never)).toBe('stale');
  });

  test('that fails gives the stale result', async () => {
    const here = await withStaleResult();
    expect(await here.get(() => Promise.reject(DOWN), { refresh: 'inline' })).toBe('stale');
    expect(here.warnings).toEqual([expect.stringMatching(/^Could not refresh/)]);
  });

  test('is what a caller with a lock gets, in a body or by hand', async () => {
    const here = await withStaleResult();
    const refresh = () => here.withLock('stock', () => currentLock().name, { waitTime: 0 });
    expect(await here.withLock('stock', () => here.get(refresh, STALE))).toBe('stock');
    await elapse(10);
    expect(await runAsOwner(() => here.get(() => 'unseen', STALE))).toBe('stock');
    await elapse(20);
    expect(await runAsOwner(() => here.lock('stock').then(() => here.get(refresh)))).toBe('stock');
  });

  test('ends for its caller when that cancels', async () => {
    const here = await withStaleResult();
    const { result } = await here.start({ refresh: 'inline', signal: AbortSignal.timeout(5) });
    expect(await failureOf(result)).toMatchObject({ name: 'TimeoutError' });
  });
});

test('a load that begins after its name has changed answers only its own caller', async () => {
  for (const [end, own] of [
    [(load) => load.finish('wrong'), 'wrong'],
    [(load) => load.fail(DOWN), DOWN],
  ] as const) {
    const here = newProcess();
    const load = await here.start({ currentName: () => 'other' });
    const waiting = here.get(() => 'right');
    await nextTurn();
    await end(load);
    expect([await load.result.catch((error) => error), await waiting]).toEqual([own, 'right']);
    expect(await here.get(never)).toBe('right');
    expect(here.warnings).toEqual(own === DOWN ? [] : [expect.stringMatching(/changed while it was loading/)]);
  }
});
