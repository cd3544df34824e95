import { currentLock, LockConflictError, onLockEvent } from '../../lib/index.js';
import { abortOf, elapse, failureOf, gate, times, until } from '../support/wait.mjs';

const LONG = { ttl: 60_000 };
const never = () => {
  throw new Error('This call should not have loaded');
};

/** A loader that says when it has begun, and gives `value` when told to. */
function slowLoad(value) {
  const [began, end] = [gate(), gate()];
  const load = async (context) => {
    began.open(context);
    await end.opened;
    if (value instanceof Error) throw value;
    return value;
  };
  return { load, began: began.opened, finish: end.open };
}

const untilWaits = (locks, count) => until(() => locks.snapshot().waits.length === count);

export function flightContract(scenario, { network = true } = {}) {
  const it = (title, body) =>
    scenario(`single flight: ${title}`, async (world) => {
      const [one, other] = await times(2, () => world.service());
      await body({ world, name: world.name, one, other });
    });

  it('loads once, and gives each waiter a copy however short the ttl', async ({ world, name, one, other }) => {
    const { load, began, finish } = slowLoad({ at: new Date(0) });
    const first = one.singleFlight(name, load, { ttl: 1 });
    await began;
    const rest = times(20, (i) => (i % 2 ? one : other).singleFlight(name, never, { ttl: 1 }));
    await Promise.all([untilWaits(one, 10), untilWaits(other, 10)]);
    await world.stopPolling(world.clients[0], 5000);
    await world.stopPolling(world.clients[1], 5000);
    finish();
    const copies = [await first, ...(await rest)];
    expect(copies).toEqual(Array(21).fill({ at: '1970-01-01T00:00:00.000Z' }));
    expect(new Set(copies).size).toBe(21);
    await elapse(5);
    expect(await other.singleFlight(name, () => 'next', LONG)).toBe('next');
    await one.forget(name);
    await world.untilNothingRemains();
  });

  it('takes a lifetime from the result, and with none serves only those who waited', async ({ name, one, other }) => {
    const options = { ttl: (life: number) => life, staleFor: 60_000 };
    const { load, began, finish } = slowLoad(-1);
    const first = one.singleFlight(name, load, options);
    await began;
    const waiting = other.singleFlight<number>(name, never, options);
    await untilWaits(other, 1);
    finish();
    expect([await first, await waiting]).toEqual([-1, -1]);
    // Some of these come within a millisecond of the last.
    for (let life = -20; life <= 0; life++) expect(await one.singleFlight(name, () => life, options)).toBe(life);
    await one.singleFlight(name, () => 60_000, options);
    expect(await other.singleFlight<number>(name, never, options)).toBe(60_000);
  });

  it('refreshes inline when told to, or under a lock', async ({ name, one, other }) => {
    const options = { ttl: 1, staleFor: 60_000 };
    await one.singleFlight(name, () => 'old', options);
    await elapse(5);
    const { load, began, finish } = slowLoad('inline');
    const refreshing = one.singleFlight(name, load, { ...options, refresh: 'inline' });
    await began;
    expect(await other.singleFlight(name, never, { ...options, refresh: 'inline' })).toBe('old');
    finish();
    expect(await refreshing).toBe('inline');
    await elapse(5);
    expect(await one.withLock(name, () => one.singleFlight(name, () => currentLock().name, options))).toBe(name);
  });

  it('stores undefined and null, and takes what it cannot parse for a miss', async ({ name, one, other }) => {
    for (const value of [undefined, null, '', 'é\0"\\']) {
      await one.forget(name);
      expect(await one.singleFlight(name, () => value, LONG)).toBe(value);
      expect(await other.singleFlight(name, never, LONG)).toBe(value);
    }
    const serializer = { stringify: String, parse: BigInt };
    expect(await other.singleFlight(name, () => 7n, { ...LONG, serializer })).toBe(7n);
    expect(await one.singleFlight(name, never, { ...LONG, serializer })).toBe(7n);
  });

  it('shares a failure in its process, and another process then loads', async ({ name, one, other }) => {
    const error = new Error('no database');
    const { load, began, finish } = slowLoad(error);
    const failures = times(5, () => failureOf(one.singleFlight(name, load, LONG)));
    await began;
    const elsewhere = other.singleFlight(name, () => 'theirs', LONG);
    await Promise.all([untilWaits(one, 4), untilWaits(other, 1)]);
    finish();
    expect(await failures).toEqual(Array(5).fill(error));
    expect(await elsewhere).toBe('theirs');
  });

  it('keeps a load that forget overtook from later calls, with no error', async ({ world, name, one, other }) => {
    const { load, began, finish } = slowLoad('old');
    const overtaken = one.singleFlight(name, load, { ...LONG, watchdogTimeout: 1500 });
    const { signal } = await began;
    await other.forget(name);
    expect(await one.singleFlight(name, () => 'new', LONG)).toBe('new');
    // Past a renewal, which must not take the load for lost.
    await elapse(700);
    finish();
    expect(await overtaken).toBe('old');
    expect(await other.singleFlight(name, never, LONG)).toBe('new');
    expect(signal.aborted).toBe(false);
    expect(world.warnings()).toEqual([]);
  });

  it('stores nothing from a load that lost its lock', async ({ name, one, other }) => {
    const load = ({ signal }) => abortOf(signal).then(() => 'late');
    expect(await one.singleFlight(name, load, { ...LONG, maxHoldTime: 20 })).toBe('late');
    expect(await other.singleFlight(name, () => 'next', LONG)).toBe('next');
  });

  it('shows a load the lock of its caller, and none of its own', async ({ name, one }) => {
    const tokenInLoad = () => one.singleFlight(name, () => currentLock()?.token, LONG);
    const body = async ({ token }) => expect(await tokenInLoad()).toBe(token);
    await one.withLock(`${name}-outer`, body, { kind: 'fenced' });
    expect(await one.singleFlight(`${name}-bare`, () => currentLock() === undefined, LONG)).toBe(true);
  });

  it('serves a stale result while one caller refreshes it in the background', async ({ name, one, other }) => {
    const options = { ttl: 1, staleFor: 60_000 };
    await one.singleFlight(name, () => 'old', options);
    await elapse(5);
    const { load, finish } = slowLoad('new');
    let refreshes = 0;
    const refresh = () => (refreshes++, load({}));
    const ask = (locks) => locks.singleFlight(name, refresh, { ...options, ...LONG });
    expect(await times(3, () => ask(one))).toEqual(['old', 'old', 'old']);
    expect(refreshes).toBe(1);
    expect(await ask(other)).toBe('old');
    finish();
    await until(async () => (await ask(other)) === 'new');
    expect(refreshes).toBe(1);
  });

  it('logs a failed refresh and pauses, and forgets a stale result', async ({ world, name, one, other }) => {
    const options = { ttl: 1, staleFor: 600_000 };
    await one.singleFlight(name, () => 'old', options);
    let tries = 0;
    const ask = (locks) => locks.singleFlight(name, () => Promise.reject(new Error(`try ${++tries}`)), options);
    await until(async () => (await ask(one)) && world.warnings().length > 0);
    for (const locks of [one, other, one, other]) expect(await ask(locks)).toBe('old');
    expect(world.warnings()).toEqual([expect.stringMatching(/Could not refresh.*try 1/)]);
    await one.forget(name);
    await expect(ask(other)).rejects.toThrow('try 2');
  });

  it("ends only a caller's own wait, and reports each call once", async ({ world, name, one, other }) => {
    const heard = [];
    for (const type of ['acquired', 'served', 'busy', 'failed'] as const) {
      const note = (event) => event.name === name && event.singleFlight && heard.push(`${event.label}: ${type}`);
      world.cleanups.push(onLockEvent(type, note));
    }
    const ask = (locks, label, options = {}) => locks.singleFlight(name, never, { ...LONG, label, ...options });
    const { load, began, finish } = slowLoad('value');
    const quitter = new AbortController();
    const loading = failureOf(one.singleFlight(name, load, { ...LONG, label: 'loader', signal: quitter.signal }));
    const { signal } = await began;
    expect(one.snapshot().holds).toMatchObject([{ name, kind: 'flight', label: 'loader' }]);
    quitter.abort();
    expect(await loading).toBe(quitter.signal.reason);
    const patient = ask(other, 'patient');
    await untilWaits(other, 1);
    await expect(ask(one, 'hasty', { waitTime: 0 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    await expect(ask(other, 'extra', { maxWaiters: 0 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    await failureOf(ask(other, 'gone', { signal: quitter.signal }));
    finish();
    expect(await patient).toBe('value');
    expect(signal.aborted).toBe(false);
    expect(heard).toEqual(['loader: acquired', 'hasty: busy', 'extra: busy', 'gone: failed', 'patient: served']);
  });

  it('has names of its own, and refuses a load that asks for itself', async ({ name, one }) => {
    const load = () => one.withLock(name, () => 'inside');
    expect(await one.withLock(name, () => one.singleFlight(name, load, LONG))).toBe('inside');
    expect(await one.singleFlight(`{${name}}`, () => 'tagged', LONG)).toBe('tagged');
    await one.forget(name);
    const circular = () => one.singleFlight(name, circular, LONG);
    await expect(circular()).rejects.toThrow(LockConflictError);
  });

  it('takes data with the keys of an Observable for data', async ({ name, one }) => {
    const words = { subscribe: 'Abonnieren', lift: 'Aufzug' };
    expect(await one.singleFlight(name, () => words, LONG)).toEqual(words);
  });

  if (!network) return;

  scenario('single flight: a call after forget does not get the failure of a load from before it', async (world) => {
    const { name } = world;
    const proxy = world.proxy();
    const [locks, other] = [await world.service({ proxy }), await world.service()];
    const { load, began, finish } = slowLoad(new Error('not found'));
    const failure = failureOf(locks.singleFlight(name, load, LONG));
    await began;
    const early = locks.singleFlight(name, () => 'found', LONG);
    await untilWaits(locks, 1);
    await world.stopPolling(world.clients[0]);
    proxy.muted = true;
    await other.forget(name);
    const late = locks.singleFlight(name, () => 'found', LONG);
    await untilWaits(locks, 2);
    finish();
    await failure;
    proxy.muted = false;
    proxy.cutSubscribers();
    expect(await Promise.all([early, late])).toEqual(['found', 'found']);
  });

  scenario(
    'single flight: keeps no result that was loaded without Redis, though an older load hangs',
    async (world) => {
      const proxy = world.proxy();
      const locks = await world.service({ proxy });
      const get = (load, more = {}) =>
        locks.singleFlight(world.name, load, { ...LONG, onUnavailable: 'load', ...more });
      proxy.refuse();
      const { load, began, finish } = slowLoad('hung');
      const hung = get(load, { maxHoldTime: 20, watchdogTimeout: 300 });
      await abortOf((await began).signal);
      expect([await get(() => 'first'), await get(() => 'second')]).toEqual(['first', 'second']);
      finish();
      await hung;
    },
  );

  scenario('single flight: loads once without Redis if told to, and uses it again afterwards', async (world) => {
    const { name } = world;
    const proxy = world.proxy();
    const locks = await world.service({ proxy });
    const options = { ...LONG, onUnavailable: 'load' as const };
    await locks.singleFlight(name, () => 'stored', options);
    proxy.refuse();
    const { load, finish } = slowLoad('local');
    const calls = times(5, (i) => locks.singleFlight(name, i === 0 ? load : never, options));
    await untilWaits(locks, 4);
    finish();
    expect(await calls).toEqual(Array(5).fill('local'));
    const strict = locks.singleFlight(name, never, { ...LONG, waitTime: 0 });
    await expect(strict).rejects.toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    proxy.heal();
    await until(async () => (await locks.singleFlight(name, () => 'local', options)) === 'stored');
  });
}
