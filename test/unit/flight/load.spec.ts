// A load, its caller, and the storing of what it gave.
import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { RedisRefusedError } from '../../../lib/core/contract/errors.js';
import { channels } from '../../../lib/core/contract/events.js';
import { currentLock, runAsOwner } from '../../../lib/core/reentry/current.js';
import { virtualTest as test } from '../../support/virtual-time.mjs';
import { elapse, failureOf, gate, nextTurn } from '../../support/wait.mjs';
import { outage } from '../claims.js';
import { eventsDuring, hasWork } from '../core.js';
import { NAME, never, newProcess } from './rig.js';

describe('a load whose caller has cancelled', () => {
  async function cancelledLoad(options = {}) {
    const here = newProcess();
    const quitter = new AbortController();
    const load = await here.start({ signal: quitter.signal, ...options });
    const other = here.get(() => 'second load');
    await nextTurn();
    quitter.abort('gone');
    expect(await failureOf(load.result)).toBe('gone');
    return { load, other };
  }

  test('goes on for the others', async () => {
    const { load, other } = await cancelledLoad();
    expect(load.signal.aborted).toBe(false);
    await load.finish('first load');
    expect(await other).toBe('first load');
  });

  test('fails nobody else', async () => {
    const { load, other } = await cancelledLoad();
    await load.fail(new Error('aborted'));
    expect(await other).toBe('second load');
  });

  test('serves nobody if its name has changed', async () => {
    const { load, other } = await cancelledLoad({ currentName: () => 'other' });
    const events = await eventsDuring('loadFailed', () => load.finish('first load'));
    expect([await other, events]).toMatchObject([
      'second load',
      [{ error: { code: 'INVALID_CONFIG', lockName: NAME } }],
    ]);
  });

  const holders = {
    'in a body': (here, body) => here.withLock('stock', body),
    'by hand': (here, body) => runAsOwner(() => here.lock('stock').then(body)),
  };
  for (const [how, hold] of Object.entries(holders)) {
    test(`re-enters a lock that its caller took ${how} only until then`, async () => {
      const here = newProcess();
      const [quitter, seen] = [new AbortController(), gate()];
      const enter = (name) => here.withLock(name, () => 'in', { waitTime: 0 }).catch(({ code }) => code);
      async function load() {
        const before = await enter('stock');
        const nested = await here.withLock('own', () => (quitter.abort(), enter('stock')));
        await here.lock('taken-inside');
        seen.open([before, nested, await enter('stock'), currentLock(), await enter('taken-inside')]);
      }
      await hold(here, () => failureOf(here.get(load, { signal: quitter.signal })).then(() => seen.opened));
      expect(await seen.opened).toEqual([
        'in',
        'LOCK_BUSY',
        'LOCK_BUSY',
        undefined,
        how === 'by hand' ? 'in' : 'LOCK_BUSY',
      ]);
    });
  }

  test('before it began has none of its locks', async () => {
    const here = newProcess();
    const [quitter, seen] = [new AbortController(), gate()];

    const cancel = ({ name }) => name === NAME && quitter.abort();
    channels.acquired.subscribe(cancel);
    const load = () => seen.open(currentLock());
    await here.withLock('stock', () => failureOf(here.get(load, { signal: quitter.signal })));
    channels.acquired.unsubscribe(cancel);
    expect(await seen.opened).toBeUndefined();
  });
});

describe('a load whose caller waits', () => {
  test("runs in that caller's async context, as does a refresh", async () => {
    const here = newProcess();
    const tenant = new AsyncLocalStorage();
    const ask = (name, options) =>
      tenant.run(name, () => here.get(() => tenant.getStore(), { ttl: 1, staleFor: 100, ...options }));
    const load = await here.neighbour().start();
    const calls = [failureOf(ask('hasty', { waitTime: 5 })), ask('patient', {})];
    await calls[0];
    await load.fail(new Error('down'));
    expect(await calls[1]).toBe('patient');
    await elapse(1);
    await ask('refresher', {}).then(nextTurn);
    expect(await here.get(never)).toBe('refresher');
  });

  test('is stored whatever its name has become, and leaves nothing running', async () => {
    const here = newProcess();
    const { signal } = new AbortController();
    let name = NAME;
    await here.get(() => ((name = 'other'), 'value'), { currentName: () => name, signal });
    expect(await here.get(never)).toBe('value');
    expect([getEventListeners(signal, 'abort'), hasWork(here.coordinator.bodies), here.holds()]).toEqual([
      [],
      false,
      [],
    ]);
  });

  test('stores nothing once it has lost its lock, and frees that', async () => {
    const here = newProcess();
    const load = await here.start({ maxHoldTime: 20 });
    await elapse(21);
    expect(load.signal.aborted).toBe(true);
    await load.finish('late');
    expect([await load.result, await here.get(() => 'next', { waitTime: 0 })]).toEqual(['late', 'next']);
    expect(here.warnings).toEqual([expect.stringMatching(/^Lost "rates"/)]);
  });

  test('learns from the store that its lock had vanished', async () => {
    const here = newProcess();
    const load = await here.start();
    here.vanish(NAME);
    await load.finish('late');
    expect([await load.result, await here.get(() => 'next')]).toEqual(['late', 'next']);
    expect(here.warnings).toEqual([expect.stringMatching(/gone from Redis/)]);
  });
});

describe('a load that finishes in an outage', () => {
  async function finishInOutage(options = {}) {
    const here = newProcess({ lockWatchdogTimeout: 3000 });
    await elapse(100);
    const load = await here.start(options);
    here.server.beginOutage();
    await load.finish('value');
    expect([await load.result, performance.now()]).toEqual(['value', 100]);
    return here;
  }

  test('answers its caller at once, and is stored when the outage ends within its lease', async () => {
    const here = await finishInOutage({ ttl: 5000 });
    await elapse(2400);
    here.server.endOutage();
    expect(await here.neighbour().get(never)).toBe('value');
    expect([here.warnings, here.count('store'), performance.now()]).toEqual([[], 11, 2600]);
    // Its ttl counts from when it finished.
    await elapse(2499);
    expect(await here.get(never)).toBe('value');
    await elapse(1);
    expect(await here.get(() => 'next')).toBe('next');
  });

  test('is served stale for the whole of staleFor, if its ttl ran out meanwhile', async () => {
    const here = await finishInOutage({ ttl: 1, staleFor: 1000 });
    here.server.endOutage();
    await elapse(1249);
    expect(await here.get(never)).toBe('value');
  });

  test('is given up with its lease, and the warning says why', async () => {
    const here = await finishInOutage();
    await elapse(3000);
    const stores = here.count('store');
    here.server.endOutage();
    expect([await here.get(() => 'again'), here.count('store') - stores]).toEqual(['again', 1]);
    expect(here.warnings).toContainEqual(
      expect.stringMatching(/^Could not store the result of "rates".*simulating an outage/),
    );
  });

  test('is given up after one lease, though its lock is still renewed', async () => {
    const here = newProcess({ lockWatchdogTimeout: 1000 });
    here.fail('store', outage(), 4);
    await here.get(() => 'first');
    expect([await here.get(() => 'second'), performance.now()]).toEqual(['second', 1000]);
    expect(here.warnings).toEqual([expect.stringMatching(/Could not store.*Redis is down/)]);
  });

  test('is not sent again if the store refused it', async () => {
    const here = newProcess();
    here.fail('store', new RedisRefusedError('NOPERM'));
    const calls = await Promise.all([here.get(() => 'first'), here.get(never)]);
    expect([calls, await here.get(() => 'second', { waitTime: 0 })]).toEqual([['first', 'first'], 'second']);
    expect(here.warnings).toEqual([expect.stringMatching(/Could not store.*NOPERM/)]);
  });

  for (const trouble of [outage(), new RedisRefusedError('NOPERM')]) {
    test(`does not serve a caller who came after a forget, when storing meets "${trouble.message}"`, async () => {
      const here = newProcess();
      here.isMuted = true;
      const load = await here.start();
      const late = here.get(() => 'new');
      await nextTurn();
      await here.neighbour().forget();
      here.fail('store', trouble);
      await load.finish('old');
      expect(await late).toBe('new');
    });
  }
});
