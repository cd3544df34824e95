import { loadKey } from '../lib/flight/keys.js';
import { LockService } from '../lib/index.js';
import { TURN_KEYS } from '../lib/primitives/turns/keys.js';
import { processQueueKey } from '../lib/redis/keys.js';
import { startSingle } from './support/deployments.mjs';
import { abortOf, elapse, failureOf, gate, times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const LONG = { ttl: 60_000 };
const scenario = scenariosOn(startSingle);

/** A loader that ignores its signal, and ends only when told to. */
function stuckLoad() {
  const [began, end] = [gate(), gate()];
  return { load: ({ signal }) => (began.open(signal), end.opened), began: began.opened, finish: end.open };
}

const untilWaits = (locks, count) => until(() => locks.snapshot().waits.length === count);
const untilPlaces = (world, count) =>
  until(async () => (await world.redis.zcard(processQueueKey(loadKey(world.name)))) === count);

scenario('a refresh that hangs past its maxHoldTime does not stop later ones', async (world) => {
  const locks = await world.service();
  const options = { ttl: 1, staleFor: 600_000 };
  await locks.singleFlight(world.name, () => 'old', options);
  let hasBegun = false;
  const hang = () => ((hasBegun = true), gate().opened);
  const limits = { maxHoldTime: 20, watchdogTimeout: 500 };
  await until(async () => (await locks.singleFlight(world.name, hang, { ...options, ...limits })) && hasBegun);
  await until(async () => (await locks.singleFlight(world.name, () => 'new', options)) === 'new', 5000);
});

scenario("onUnavailable: 'load' does not wait for a load that hangs past its maxHoldTime", async (world) => {
  const proxy = world.proxy();
  const locks = await world.service({ proxy, outageTimeout: 600_000 });
  const { load, began } = stuckLoad();
  void failureOf(locks.singleFlight(world.name, load, { ...LONG, maxHoldTime: 20 }));
  await abortOf(await began);
  proxy.refuse();
  const options = { ...LONG, onUnavailable: 'load', signal: AbortSignal.timeout(5000) };
  expect(await locks.singleFlight(world.name, () => 'local', options)).toBe('local');
});

scenario(
  'callers who came during an outage get the load that they then wait for, however short its ttl',
  async (world) => {
    const proxy = world.proxy();
    const [locks, other] = [await world.service({ proxy }), await world.service()];
    const { load, began, finish } = stuckLoad();
    const first = other.singleFlight(world.name, load, { ttl: 1 });
    await began;
    proxy.refuse();
    const rest = times(3, () => locks.singleFlight(world.name, () => 'second load', { ttl: 1 }));
    await untilWaits(locks, 3);
    // They hear nothing, and so come back only after the ttl.
    proxy.muted = true;
    proxy.heal();
    await untilPlaces(world, 1);
    finish('first load');
    expect(await first).toBe('first load');
    expect(await rest).toEqual(Array(3).fill('first load'));
  },
);

scenario("a flight's waiters do not use up the maxWaiters of a lock of that name", async (world) => {
  const locks = await world.service({ maxWaiters: 2 });
  const { load, finish } = stuckLoad();
  const calls = times(3, () => locks.singleFlight(world.name, load, LONG));
  await until(() => locks.snapshot().holds.length === 1);
  await untilWaits(locks, 2);
  const held = await locks.lock(world.name);
  const next = locks.withLock(world.name, () => 'had its turn');
  await held.unlock();
  expect(await next).toBe('had its turn');
  finish();
  await calls;
});

scenario('a hit on a result with no stale period runs no script where there is HGETEX', async (world) => {
  const redis = await world.own(startSingle());
  const locks = new LockService(await world.client({}, redis));
  for (const value of ['text', undefined]) {
    await locks.forget(world.name);
    await locks.singleFlight(world.name, () => value, LONG);
    await redis.redis.config('RESETSTAT');
    expect(await locks.singleFlight(world.name, () => 'again', LONG)).toBe(value);
    const [hasCommand] = await redis.redis.command('INFO', 'hgetex');
    expect((await redis.redis.info('commandstats')).includes('cmdstat_eval')).toBe(!hasCommand);
  }
});

scenario("a result keeps its own ttl and staleFor, whatever a reader's are", async (world) => {
  const locks = await world.service();
  const [brief, stale, fresh] = ['brief', 'stale', 'fresh'].map((word) => `${world.name}-${word}`);
  await locks.singleFlight(brief, () => 'old', { ttl: 1 });
  await locks.singleFlight(stale, () => 'old', { ttl: 1, staleFor: 600_000 });
  await locks.singleFlight(fresh, () => undefined, LONG);
  await elapse(5);
  const names = [brief, stale, fresh, fresh + 2];
  const ask = (name) => locks.singleFlight(name, () => 'new', LONG);
  expect(await Promise.all(names.map(ask))).toEqual(['new', 'old', undefined, 'new']);
  await until(async () => (await ask(stale)) === 'new');
});

scenario('a late copy of an acquire does not give back the right to store that forget took', async (world) => {
  const [locks, other] = [await world.service(), await world.service()];
  const key = `redisson_flight:{${world.name}}`;
  for (const end of [() => 'old', () => Promise.reject(new Error('old'))]) {
    const { load, began, finish } = stuckLoad();
    const first = locks.singleFlight(world.name, (context) => load(context).then(end), LONG).catch(() => 'old');
    await began;
    const [[id, stamp]] = Object.entries(await world.redis.hgetall(key));
    // As if the copy came straight after the forget: the same id has the lock, and took it later.
    await world.redis.hset(key, id, Number(stamp) + 1);
    const later = locks.singleFlight(world.name, () => 'new', LONG);
    await untilWaits(locks, 1);
    finish();
    expect([await first, await later]).toEqual(['old', 'new']);
    await other.forget(world.name);
  }
});

for (const fault of ['blackHole', 'refuse']) {
  scenario(`a load that finishes in an outage within its lease is not run again: ${fault}`, async (world) => {
    const proxy = world.proxy();
    const locks = await world.service({ proxy, responseTimeout: 1000 });
    expect(await locks.singleFlight(world.name, () => (proxy[fault](), 'first'), LONG)).toBe('first');
    proxy.cut();
    proxy.heal();
    expect(await (await world.service()).singleFlight(world.name, () => 'again', LONG)).toBe('first');
    await until(() => locks.snapshot().holds.length === 0);
    expect(world.warnings()).toEqual([]);
  });
}

scenario('a renewal that comes after the result is stored does not take the load for lost', async (world) => {
  const proxy = world.proxy();
  const locks = await world.service({ proxy });
  const held = proxy.holdReplyTo('store');
  const call = locks.singleFlight(world.name, () => 'value', LONG);
  const deliver = await held;
  const renewal = world.clients[0].engine.coordinator.leasesOn(world.name)[0].verify();
  await Promise.race([renewal, elapse(200)]);
  deliver();
  expect([await call, await renewal, world.warnings()]).toEqual(['value', undefined, []]);
});

scenario("with onUnavailable: 'load', the warning about a full Redis says that it is full", async (world) => {
  const full = await world.own(startSingle());
  const locks = new LockService(await world.client({}, full));
  await full.redis.config('SET', 'maxmemory', '1');
  expect(await locks.singleFlight(world.name, () => 'local', { ...LONG, onUnavailable: 'load' })).toBe('local');
  expect(world.warnings()).toEqual([expect.stringMatching(/without Redis.*OOM/)]);
});

for (const ending of ['fails', 'is forgotten']) {
  scenario(`when a load ${ending}, processes load in the order in which they came`, async (world) => {
    const [first, ...others] = await times(4, () => world.service());
    const order = [];
    const { load, began, finish } = stuckLoad();
    const end = () => (ending === 'fails' ? Promise.reject(new Error('down')) : first.forget(world.name));
    const ask = (locks, loader, options = {}) =>
      locks.singleFlight(world.name, loader, { ...LONG, ...options }).catch(() => undefined);
    const calls = [ask(first, (context) => load(context).then(end))];
    await began;
    const quitter = new AbortController();
    for (const [i, locks] of others.entries()) {
      const loader = () => (order.push(i), end());
      calls.push(ask(locks, loader, i === 0 ? { signal: quitter.signal } : {}));
      await untilPlaces(world, i + 1);
      if (i === 0) calls.push(ask(locks, loader));
    }
    // The first process keeps its place, though the caller that took it leaves.
    await untilWaits(others[0], 2);
    quitter.abort();
    for (const client of world.clients.slice(1)) await world.stopPolling(client, 0);
    finish();
    await Promise.all(calls);
    expect(order).toEqual([0, 1, 2]);
    await world.untilNothingRemains(/^redisson_turn_(kept|notes)/);
  });
}

scenario("every caller's waitTime holds during another process's turn", async (world) => {
  const locks = await world.service();
  const [turn, kept] = [TURN_KEYS.turn, TURN_KEYS.kept].map((keyOf) => keyOf(loadKey(world.name)));
  for (const key of [turn, kept]) await world.redis.set(key, 'another', 'PX', 60_000);
  const ask = (options) => locks.singleFlight(world.name, () => 'loaded', { ...LONG, ...options });
  const quitter = new AbortController();
  const bidder = failureOf(ask({ signal: quitter.signal }));
  await untilPlaces(world, 1);
  const hurried = ask({ waitTime: 20, signal: AbortSignal.timeout(5000) });
  expect(await failureOf(hurried)).toMatchObject({ name: 'LockBusyError' });
  quitter.abort();
  await bidder;
  // The one that bids takes a turn that nobody has come for.
  await world.redis.del(kept);
  expect(await ask({ waitTime: 50 })).toBe('loaded');
});
