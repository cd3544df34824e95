import { getEventListeners } from 'node:events';
import { RedisRefusedError } from '../../../lib/core/contract/errors.js';
import { countTimers, virtualTest as test } from '../../support/virtual-time.mjs';
import { elapse, failureOf, nextTurn, times } from '../../support/wait.mjs';
import { eventsDuring, isPending } from '../core.js';
import { NAME, never, newProcess } from './rig.js';

/** This process, while another one loads. */
async function behindALoad(settings = {}) {
  const here = newProcess(settings);
  return { here, load: await here.neighbour().start() };
}

const endOf = (call) => failureOf(call).then(({ code }) => [code, performance.now()]);

describe('waiters', () => {
  test('ask as one, show once each, and leave nothing behind', async () => {
    const { here, load } = await behindALoad();
    const { signal } = new AbortController();
    const calls = times(50, (i) => here.get(never, { label: `caller ${i}`, waitTime: 5000, signal }));
    await nextTurn();
    expect(here.count('attempt')).toBeLessThanOrEqual(2);
    expect(new Set(here.waits().map(({ label }) => label)).size).toBe(50);
    expect(here.waits()).toEqual(Array(50).fill(expect.objectContaining({ name: NAME, kind: 'flight' })));
    await load.finish({ id: 1 });
    const copies = await calls;
    expect([copies, new Set(copies).size]).toEqual([Array(50).fill({ id: 1 }), 50]);
    await elapse(200);
    expect([here.coordinator.waitingPlaces(), getEventListeners(signal, 'abort'), countTimers()]).toEqual([[], [], 0]);
    expect(here.flights['withRedis'].size).toBe(0);
  });

  test('are each busy at their own deadline, and the rest wait on', async () => {
    const { here, load } = await behindALoad();
    const ends = [300, 100, 0].map((waitTime) => endOf(here.get(never, { waitTime })));
    const patient = here.get(never);
    await elapse(50);
    ends.push(endOf(here.get(never, { waitTime: 100 })), endOf(here.get(never, { waitTime: 0 })));
    expect(await Promise.all(ends)).toEqual([300, 100, 0, 150, 50].map((time) => ['LOCK_BUSY', time]));
    await load.finish('value');
    expect(await patient).toBe('value');
  });

  test('do not ask once each as their waits run out one by one', async () => {
    const { here } = await behindALoad();
    await times(100, (i) => failureOf(here.get(never, { waitTime: 1 + i })));
    expect(here.count('attempt')).toBeLessThanOrEqual(4);
  });

  test('are not busy before the store has said so', async () => {
    const here = newProcess();
    const deliver = here.holdReply('attempt');
    const calls = times(3, () =>
      here.get(() => elapse(1).then(() => 'value'), { waitTime: 0 }).catch(({ code }) => code),
    );
    await elapse(100);
    expect(await isPending(calls)).toBe(true);
    await deliver();
    expect(await calls).toEqual(['value', 'LOCK_BUSY', 'LOCK_BUSY']);
  });

  test('are not busy for a holder that an earlier wait saw', async () => {
    const here = newProcess();
    await here.start();
    await expect(here.get(never, { waitTime: 0 })).rejects.toThrow(/held by this process/);
    await here.forget();
    expect(await here.get(() => 'new', { waitTime: 0 })).toBe('new');
  });

  test('are not busy for a holder that has given way to their own load', async () => {
    const { here, load } = await behindALoad();
    const [first, second] = [await here.start(), await here.start()];
    const deliver = here.holdReply('attempt');
    await load.fail(new Error('down'));
    here.holdReply('attempt');
    await deliver();
    const hasty = here.get(never, { waitTime: 0 });
    expect(await isPending(hasty)).toBe(true);
    await first.finish('value');
    expect(await Promise.all([second.result, hasty])).toEqual(['value', 'value']);
  });

  test("are turned away past maxWaiters, the module's or their own", async () => {
    const { here, load } = await behindALoad({ maxWaiters: 2 });
    const ask = (options = {}) => here.get(never, options).catch(({ code }) => code);
    const calls = [ask(), ask({ waitTime: 0 }), ask(), ask()];
    await nextTurn();
    calls.push(ask(), ask({ maxWaiters: 3 }), ask({ maxWaiters: 3 }));
    await nextTurn();
    await load.finish('in');
    expect(await Promise.all(calls)).toEqual(['in', 'LOCK_BUSY', 'in', 'LOCK_BUSY', 'LOCK_BUSY', 'in', 'LOCK_BUSY']);
  });

  test('leave at once when they are cancelled, whether they bid or not', async () => {
    const { here, load } = await behindALoad();
    const quitters = [new AbortController(), new AbortController()];
    const calls = quitters.map(({ signal }) => failureOf(here.get(never, { signal })));
    const patient = here.get(never);
    await nextTurn();
    for (const left of [2, 1]) {
      quitters[left - 1].abort(left);
      await nextTurn();
      expect(here.waits()).toHaveLength(left);
    }
    await load.finish('value');
    expect([await Promise.all(calls), await patient]).toEqual([[1, 2], 'value']);
  });

  test('that were cancelled during their read neither wait nor count as served', async () => {
    const { here, load } = await behindALoad();
    await here.start();
    async function cancelDuringRead() {
      const quitter = new AbortController();
      const deliver = here.holdReply('read');
      const call = failureOf(here.get(never, { signal: quitter.signal }));
      await nextTurn();
      quitter.abort('gone');
      expect(await call).toBe('gone');
      expect(await eventsDuring('failed', deliver)).toMatchObject([{ error: 'gone' }]);
    }
    await cancelDuringRead();
    await load.finish('value');
    await cancelDuringRead();
  });

  test('never drop a grant, whenever a cancellation comes', async () => {
    for (let ticks = 0; ticks < 25; ticks++) {
      const here = newProcess();
      const quitter = new AbortController();
      const call = here.get(() => 'first', { signal: quitter.signal }).catch(() => undefined);
      for (let i = 0; i < ticks; i++) await null;
      quitter.abort();
      await call;
      await nextTurn();
      expect(await here.get(() => 'second', { waitTime: 0 })).toMatch(/first|second/);
    }
  });

  test('go on when a refusal of the store fails the one that asked', async () => {
    const here = newProcess();
    here.fail('attempt', new RedisRefusedError('NOPERM'));
    const calls = await times(2, () => here.get(() => 'value').catch(({ message }) => message));
    expect(calls).toEqual(['NOPERM', 'value']);
  });

  test('are all rejected when the client closes, and so are later calls', async () => {
    const { here } = await behindALoad();
    const calls = times(3, () => endOf(here.get(never)));
    await nextTurn();
    await here.coordinator.close();
    expect(await calls).toEqual(Array(3).fill(['CLIENT_CLOSED', 0]));
    const reads = here.count('read');
    for (const call of [here.get(never), here.forget()]) expect(await endOf(call)).toEqual(['CLIENT_CLOSED', 0]);
    expect(here.count('read')).toBe(reads);
  });

  test('load when the lease of a dead loader has run out', async () => {
    const here = newProcess();
    const dying = here.neighbour({ lockWatchdogTimeout: 300 });
    await elapse(10);
    const load = await dying.start();
    await dying.coordinator.close();
    expect(await here.get(() => performance.now())).toBe(310);
    await load.finish('late');
    expect([await load.result, await here.get(never)]).toEqual(['late', 310]);
  });
});

describe('a call', () => {
  test('publishes how its wait ended, once', async () => {
    const here = newProcess();
    const heard = {};
    const listen = ([type, ...rest], body) =>
      type ? eventsDuring(type, () => listen(rest as never, body)).then((events) => (heard[type] = events)) : body();
    await elapse(1000);
    await listen(['acquired', 'served', 'busy', 'failed'], async () => {
      await failureOf(here.get(never, { label: 'thrower' }));
      const load = await here.start({ label: 'loader' });
      const patient = here.get(never, { label: 'patient' });
      await failureOf(here.get(never, { label: 'hasty', waitTime: 20 }));
      await failureOf(here.get(never, { label: 'gone', signal: AbortSignal.abort('gone') }));
      await load.finish();
      await patient;
      await here.get(never, { label: 'hit' });
    });
    const common = { name: NAME, kind: 'plain', singleFlight: true, connection: 'main' };
    expect(heard).toMatchObject({
      acquired: [{ label: 'thrower' }, { ...common, label: 'loader' }],
      served: [
        { ...common, label: 'patient', from: 'load', waitTime: 20 },
        { label: 'hit', from: 'store', waitTime: 0 },
      ],
      busy: [{ ...common, label: 'hasty', waitTime: 20 }],
      failed: [{ ...common, label: 'gone', error: 'gone' }],
    });
  });

  test('is refused for a bad name or loader, and inside its own load', async () => {
    const here = newProcess();
    await expect(here.get(never, { name: '' })).rejects.toThrow(/A name must be/);
    const misplaced = {
      code: 'INVALID_CONFIG',
      lockName: NAME,
      message: expect.stringMatching(/comes before the options/),
    };
    await expect(here.get({})).rejects.toMatchObject(misplaced);
    const circular = { code: 'LOCK_CONFLICT', lockName: NAME, message: expect.stringMatching(/would wait for itself/) };
    await expect(here.get(() => here.get(never))).rejects.toMatchObject(circular);
    expect(await here.withLock(NAME, () => here.get(() => here.withLock(NAME, () => 'inside')))).toBe('inside');
  });
});
