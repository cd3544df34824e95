// What the library calls back runs in its own caller's async context or in none, and cannot break a lock by throwing.
import { AsyncLocalStorage } from 'node:async_hooks';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { runBlank } from '../lib/core/base/blank-context.js';
import { channels } from '../lib/core/contract/events.js';
import { onLockEvent } from '../lib/index.js';
import { startSingle } from './support/deployments.mjs';
import { abortOf, failureOf, gate, until } from './support/wait.mjs';
import { recorder, scenariosOn } from './support/world.js';

const tenant = new AsyncLocalStorage();

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function logWith(world, warn) {
  Logger.overrideLogger({ ...recorder, warn });
  world.cleanups.push(() => Logger.overrideLogger(recorder));
}

/** Gathers "what label tenant" for each event and log line about the world's names. */
function callbacksIn(world) {
  const seen = new Set();
  const note = (what) => void seen.add(`${what} in ${tenant.getStore() ?? 'none'}`);
  for (const type of Object.keys(channels)) {
    const listener = ({ name, label }) => name?.includes(world.name) && note(`${type} of ${label}`);
    world.cleanups.push(onLockEvent(type as never, listener));
  }
  logWith(world, (line) => line.includes(world.name) && note('log'));
  return { note, seen: () => [...seen].sort() };
}

const vanish = (world) =>
  world.deployment ? world.redis.del(world.name) : world.memory.entry(world.name).forgetHolders();

describe('a blank context', () => {
  test('has no store, keeps none that is entered in it, and leaves the outer one as it was', async () => {
    await tenant.run('outer', async () => {
      runBlank(() => tenant.enterWith('entered'));
      expect(runBlank(() => tenant.run('inner', () => runBlank(() => tenant.getStore())))).toBeUndefined();
      expect(await runBlank(() => Promise.resolve().then(() => tenant.getStore()))).toBeUndefined();
      expect(tenant.getStore()).toBe('outer');
    });
  });

  test('is blank even if the package was first loaded during a request', async () => {
    const program = `
      const tenant = new (require('node:async_hooks').AsyncLocalStorage)();
      tenant.run('first', () => {
        const { runBlank } = require('./dist/cjs/core/base/blank-context.js');
        runBlank(() => setImmediate(() => process.stdout.write(String(tenant.getStore()))));
      });`;
    expect((await promisify(execFile)(process.execPath, ['--eval', program])).stdout).toBe('undefined');
  });
});

describe.each([
  ['in memory', undefined],
  ['on Redis', startSingle],
])('%s', (_, start) => {
  const it = scenariosOn(start).serial;

  const ways = {
    'the watchdog that a stranger armed': () => undefined,
    "a stranger's forceUnlock": (client, name) => client.getLock(name).forceUnlock(),
    "a stranger's wait": (client, name) => client.getLock(name).withLock(() => undefined, { label: 'a' }),
  };
  for (const [way, notice] of Object.entries(ways)) {
    it(`a loss that is found by ${way} is announced in no context`, async (world) => {
      const client = await world.client({ lockWatchdogTimeout: 4500 });
      await tenant.run('a', () => client.getLock(`${world.name}-other`).lock());
      const { note, seen } = callbacksIn(world);
      const { signal } = await tenant.run('b', () => client.getLock(world.name).lock({ label: 'b' }));
      signal.onabort = () => note('abort');
      await vanish(world);
      await Promise.all([tenant.run('a', () => notice(client, world.name)), abortOf(signal)]);
      expect(seen().filter((line) => !line.endsWith('of a in a'))).toEqual([
        'abort in none',
        'acquired of b in b',
        'log in none',
        'lost of b in none',
      ]);
    });
  }

  it("callers that share a queue, a hand-off or a signal each get their own context's events", async (world) => {
    const locks = await world.service();
    const { note, seen } = callbacksIn(world);
    const [held, finish, cancel] = [gate(), gate(), new AbortController()];
    const call = (label, options = {}, body = () => undefined as unknown) =>
      tenant.run(label, () =>
        locks.withLock(world.name, () => (note(`body of ${label}`), body()), { label, ...options }),
      );
    const first = call('a', {}, () => (held.open(), finish.opened));
    await held.opened;
    const [next, late, cancelled] = [call('b'), call('c', { waitTime: 20 }), call('d', { signal: cancel.signal })];
    tenant.run('stranger', () => cancel.abort());
    await Promise.all([late, cancelled].map(failureOf));
    finish.open();
    await Promise.all([first, next]);
    expect(seen()).toEqual([
      ...['acquired of a in a', 'acquired of b in b', 'body of a in a', 'body of b in b'],
      ...['busy of c in c', 'failed of d in d', 'released of a in a', 'released of b in b'],
    ]);
  });

  it("callers that share a flight each get their own context's load and events", async (world) => {
    const [locks, rival] = [await world.service(), await world.service()];
    const [began, fail] = [gate(), gate()];
    const failing = () => (began.open(), fail.opened.then(() => Promise.reject(new Error('It failed.'))));
    const failed = failureOf(rival.singleFlight(world.name, failing, { ttl: 1, label: 'rival' }));
    await began.opened;
    const { note, seen } = callbacksIn(world);
    const call = (label, signal = undefined) =>
      tenant.run(label, () =>
        locks.singleFlight(world.name, () => note(`load of ${label}`), { ttl: 1, label, signal }),
      );
    // The caller who began the wait leaves, so another's load is started by work that is not its own.
    const cancel = new AbortController();
    const calls = [failureOf(call('a', cancel.signal)), call('b'), call('c')];
    await world.untilWaiting();
    tenant.run('stranger', () => cancel.abort());
    fail.open();
    await Promise.all([failed, ...calls]);
    const [loader, other] = seen().includes('load of b in b') ? 'bc' : 'cb';
    expect(seen().filter((line) => !line.endsWith('of rival in none'))).toEqual([
      `acquired of ${loader} in ${loader}`,
      'failed of a in a',
      `load of ${loader} in ${loader}`,
      `released of ${loader} in ${loader}`,
      `served of ${other} in ${other}`,
    ]);
  });

  it('a term that a stranger ends is announced in no context', async (world) => {
    const locks = await world.service();
    const { note, seen } = callbacksIn(world);
    const body = ({ signal }) => void (signal.onabort = () => note('abort'));
    const election = tenant.run('a', () => locks.elect(world.name, body, { label: 'a' }));
    await until(() => election.isLeader);
    await tenant.run('stranger', () => election.stop());
    expect(seen()).toEqual(expect.arrayContaining(['abort in none', 'deposed of a in none', 'elected of a in none']));
    expect(seen().join()).not.toContain('stranger');
  });

  it("a request's store is collected while the timers that it started go on", async (world) => {
    const [rival, busy] = [await world.service(), `${world.name}-busy`];
    await rival.lock(busy);
    const [started, finish] = [gate(), gate()];
    const request = async () => {
      const locks = await world.service();
      const waiting = failureOf(locks.lock(busy, { waitTime: 50 }));
      await locks.withLock(world.name, () => (started.open(locks), finish.opened));
      await waiting;
    };
    const begin = (store) => ({
      store: new WeakRef(store),
      done: new Promise((end) => void tenant.run(store, request).then(end)),
    });
    const { store, done } = begin({});
    const locks = await started.opened;
    await locks.lock(`${world.name}-kept`);
    void failureOf(locks.lock(busy));
    finish.open();
    await done;
    await until(() => (collectGarbage(), store.deref() === undefined), 5000);
  });

  it('a logger that throws hides no loss and blocks no name, and its line is not lost', async (world) => {
    const emitWarning = jest.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
    world.cleanups.push(() => emitWarning.mockRestore());
    const locks = await world.service();
    const losses = [];
    world.cleanups.push(onLockEvent('lost', ({ name }) => losses.push(name)));
    logWith(world, () => {
      throw new Error('The logger broke.');
    });
    const { signal } = await locks.lock(world.name);
    await vanish(world);
    expect(await locks.withLock(world.name, () => 'in')).toBe('in');
    expect([signal.aborted, losses]).toEqual([true, [world.name]]);
    expect(emitWarning).toHaveBeenCalledWith(expect.stringContaining(`Lost "${world.name}"`), 'RedissonWarning');
  });
});
