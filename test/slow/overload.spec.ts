// A process that is short of time, or far from Redis, must not blame a Redis that is answering.
import { jest } from '@jest/globals';
import { Backlog } from '../../lib/redis/backlog.js';
import { Connection } from '../../lib/redis/connection.js';
import { untilInQueue } from '../contracts/turns.js';
import { startCluster, startReplicated, startSingle } from '../support/deployments.mjs';
import { blockEventLoop, elapse, gate, nextTurn, times, until } from '../support/wait.mjs';
import { scenariosOn } from '../support/world.js';

const it = scenariosOn(startSingle).serial;

/** A connection whose requests are answered by hand. */
async function byHand(timeout) {
  const redis = { status: 'ready', on: () => redis, disconnect() {}, stream: { on() {}, once() {}, destroy() {} } };
  const connection = new Connection(
    async () => ({ redis, capabilities: {} }),
    timeout,
    () => undefined,
  );
  await connection.opened;
  const ask = () => {
    const reply = gate();
    const answered = connection.request(() => reply.opened);
    return () => (reply.open(), answered);
  };
  return { connection, ask };
}

describe('a connection', () => {
  test('is not silent because the process was busy after its last answer', async () => {
    const { connection, ask } = await byHand(100);
    const [first, second] = [ask(), ask()];
    // Its alarm rings just before this timer, and it is judged just after.
    const busy = gate();
    setTimeout(() => first().then(() => busy.open(blockEventLoop(150))), 110);
    blockEventLoop(120);
    await busy.opened;
    await nextTurn();
    expect(connection.failure).toBeUndefined();
    await second();
    connection.end(new Error('done'));
  });

  test('does not take the gap between two answers for a round trip', async () => {
    const { connection, ask } = await byHand(20_000);
    const pair = [ask(), ask()];
    await elapse(500);
    await Promise.all(pair.map((answer) => answer()));
    const answer = ask();
    connection.expectAnswerWithin(100);
    await elapse(200);
    expect(connection.failure).toBeUndefined();
    await answer();
    connection.end(new Error('done'));
  });
});

describe('the room for acquires', () => {
  /** How many are in flight after 40 round trips on a network, when an answer is late after 75 ms. */
  function roomOn(timeFor) {
    const backlog = new Backlog(1024);
    for (let round = 0; round < 40; round++) {
      const { room } = backlog;
      for (let i = 0; i < room; i++) backlog.adapt(timeFor(room), 75);
    }
    return backlog.room;
  }

  test('stays whole when Redis is only far away', () => {
    expect(roomOn(() => 80)).toBe(1024);
  });

  test('shrinks when answers take longer the more are in flight', () => {
    expect(roomOn((room) => 80 + room)).toBeLessThan(128);
  });

  test('stays at its least when even that takes most of a lease', () => {
    expect(roomOn((room) => 4 * room)).toBe(64);
  });
});

for (const [kind, waitFor] of Object.entries({
  plain: (client, name, options) => client.getLock(name).withLock(() => undefined, options),
  write: (client, name, options) =>
    client
      .getReadWriteLock(name)
      .writeLock()
      .withLock(() => undefined, options),
  red: (client, name, options) => client.getRedLock(client.getLock(name)).withLock(() => undefined, options),
  latch: (client, name, options) => client.getCountDownLatch(name).await(options),
})) {
  it(`${kind} attempts that are still in the process are not sent once their callers have gone`, async (world) => {
    const client = await world.client();
    const giveUp = new AbortController();
    const { signal } = giveUp;
    // With a call in flight, the others wait for the end of the turn.
    const inFlight = client.getLock(world.name).isLocked();
    const sent = jest.spyOn(Connection.prototype, 'command');
    world.cleanups.push(() => sent.mockRestore());
    const calls = times(50, (i) => waitFor(client, `${world.name}-gone${i}`, { signal }).catch(() => 'gone'));
    giveUp.abort();
    const stayer = waitFor(client, `${world.name}-gone0`, { waitTime: 0 });
    expect(new Set(await calls)).toEqual(new Set(['gone']));
    await Promise.all([inFlight, stayer]);
    expect(new Set(JSON.stringify(sent.mock.calls).match(/-gone\d+/g))).toEqual(new Set(['-gone0']));
  });
}

it('a withdrawn acquire leaves the next one to store the number of permits', async (world) => {
  const client = await world.client();
  const total = { permits: 2, isStored: false };
  const source = client.engine.store.permit(world.name, () => total, 1);
  const semaphore = client.getPermitExpirableSemaphore(world.name);
  await semaphore.setPermits(10);
  const [gone, next] = [source.newClaim(), source.newClaim()];
  const inFlight = semaphore.getPermits();
  const attempt = gone.attempt(10_000, true);
  gone.withdraw();
  expect(await attempt).toEqual({ is: 'not-needed' });
  await inFlight;
  await next.attempt(10_000, true);
  expect(await semaphore.getPermits()).toBe(2);
});

it('a burst that blocks the event loop does not fail for want of a connection', async (world) => {
  const replicated = await world.own(startReplicated());
  const client = await world.client({ responseTimeout: 1000, slavesSyncTimeout: 500 }, replicated);
  const burst = times(10, (i) => client.getLock(`${world.name}${i}`).tryLock());
  blockEventLoop(1600);
  expect(await burst).not.toContain(null);
});

it("a burst that blocks the event loop does not fail for want of a cluster's slot map", async (world) => {
  const client = await world.client(
    { responseTimeout: 1000, lazyInitialization: true },
    await world.own(startCluster()),
  );
  const burst = times(10, (i) => client.getLock(`${world.name}${i}`).tryLock());
  blockEventLoop(1600);
  expect(await burst).not.toContain(null);
});

for (const kind of ['read', 'permit']) {
  it(`${kind} callers whose grants all came too late catch up in a few round trips`, async (world) => {
    const proxy = world.proxy();
    const locks = await world.service({ proxy, lockWatchdogTimeout: 2000 });
    const finish = gate();
    let entered = 0;
    const body = () => (entered++, finish.opened);
    const call = () =>
      kind === 'read'
        ? locks.withLock(world.name, body, { kind })
        : locks.withPermit(world.name, body, { permits: 1000 });
    proxy.blackHole();
    const calls = times(300, call);
    await elapse(2000);
    proxy.heal();
    await until(() => entered > 0);
    const before = proxy.requests;
    await until(() => entered === 300);
    expect(proxy.requests - before).toBeLessThan(100);
    finish.open();
    await calls;
  });
}

it('a burst gets through where a full load of acquires takes longer than their lease', async (world) => {
  const proxy = world.proxy();
  const client = await world.client({ proxy });
  // Its posts about the waiters would take most of so narrow a network.
  await client.engine.monitor.stop();
  proxy.bandwidth = 1500;
  const errors = [];
  await times(3000, (i) =>
    client
      .getLock(`${world.name}${i}`)
      .lock({ leaseTime: 600 })
      .catch((error) => errors.push(error)),
  );
  // On a busy machine, so short a lease can end between a grant and its caller's turn to run.
  expect(errors.filter(({ name }) => name !== 'LockLostError').slice(0, 3)).toEqual([]);
  expect(errors.length).toBeLessThan(750);
});

it('a waiter keeps its place when it overtakes the leaving of the one before', async (world) => {
  const replicated = await world.own(startReplicated());
  world.deployment = replicated;
  const held = await (await world.client()).getLock(world.name).lock();
  const client = await world.client();
  client.engine.coordinator.pollInterval = Infinity;
  const lock = client.getLock(world.name);
  const giveUp = new AbortController();
  const first = lock.lock({ signal: giveUp.signal }).catch(() => undefined);
  await untilInQueue(world, 1);
  await world.stopPolling(client);

  // With a call in flight the leaving waits for the end of the turn. Grants have a connection of their own.
  const inFlight = lock.isLocked();
  giveUp.abort();
  const second = lock.lock({ waitTime: 10_000 });
  blockEventLoop(100);
  await Promise.all([first, inFlight]);
  await lock.isLocked();
  await held.unlock();
  await (await second).unlock();
});
