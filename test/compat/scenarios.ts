// What must hold between this code and any other side that shares its locks: a release, or Java.
import { until } from '../support/wait.mjs';

/** Well short of the 30 s after which a lease ends, and Java would look again by itself. */
export const PROMPTLY = 12_000;
/** The longest that a caller may wait beside hot processes. */
const LONGEST_WAIT = 2000;

export const KINDS = ['plain', 'fair', 'fenced', 'write', 'multi', 'permit', 'semaphore'];

/** What one side holds, and what the other must then be refused. */
export const pairsOf = (kinds) => [...kinds.map((kind) => [kind, kind]), ['read', 'write'], ['write', 'read']];

export const bothWays = ([a, b]) => [
  [a, b],
  [b, a],
];

/** Gives a semaphore of either sort its one permit. */
export async function prepare(world, kind, name = world.name) {
  if (kind === 'permit' || kind === 'semaphore') await (await world.client()).getSemaphore(name).trySetPermits(1);
}

/** `first` holds, and `second` has been refused once. */
export async function standOff(world, [first, second], [held, asked]) {
  await prepare(world, held);
  const holder = (await first.peer(world)).party(held, world.name);
  const rival = (await second.peer(world)).party(asked, world.name);
  expect({ holder: await holder.take(0), rival: await rival.take(0) }).toEqual({ holder: true, rival: false });
  return { holder, rival };
}

/** Lets `waiter` fall asleep in the call `waiting`, which `wake` must then end promptly. */
export async function expectWaking(world, waiter, waiting, wake) {
  await world.untilWaiting();
  await waiter.untilAsleep();
  const start = performance.now();
  await wake();
  expect(await waiting).toBe(true);
  expect(performance.now() - start).toBeLessThan(PROMPTLY);
}

export function excludesAndWakes(it, sides, pairs) {
  for (const [first, second] of bothWays(sides)) {
    for (const [held, asked] of pairs) {
      it(`${first.label}'s ${held} keeps out ${second.label}'s ${asked}, and wakes it by message`, async (world) => {
        const { holder, rival } = await standOff(world, [first, second], [held, asked]);
        await expectWaking(world, rival, rival.take(25_000), () => holder.give());
        await rival.give();
      });
    }

    it(`${first.label}'s count-down wakes ${second.label}'s await`, async (world) => {
      const [counter, waiter] = [
        (await first.peer(world)).latch(world.name),
        (await second.peer(world)).latch(world.name),
      ];
      await counter.trySetCount(2);
      await counter.countDown();
      expect(await waiter.await(200)).toBe(false);
      await until(async () => (await world.deployment.channels(`*${world.name}*`)).length === 0);
      await expectWaking(world, waiter, waiter.await(25_000), () => counter.countDown());
    });
  }
}

/** Both sides' peers must have `lease` as their watchdog's. */
export function renews(it, [first, second], pairs, lease) {
  for (const pair of pairs) {
    it(`${first.label}'s ${pair[0]} is renewed past its lease, against ${second.label}'s ${pair[1]}`, async (world) => {
      const { holder, rival } = await standOff(world, [first, second], pair);
      expect(await rival.take(2 * lease)).toBe(false);
      await holder.give();
    });
  }
}

export function sharesQueuesAndReaders(it, sides) {
  it('serves a mixed fair queue in order', async (world) => {
    const peers = await Promise.all(sides.map(({ peer }) => peer(world)));
    const holder = peers[0].party('fair', world.name);
    await holder.take(0);
    const [served, waiters] = [[], []];
    for (const [i, side] of [0, 0, 1, 0, 1, 1, 0, 0, 1].entries()) {
      const party = peers[side].party('fair', world.name);
      waiters.push(party.take(60_000).then((taken) => (served.push(taken && i), party.give())));
      await world.untilQueued(i + 1);
    }
    await holder.give();
    await Promise.all(waiters);
    expect(served).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8]);
  });

  for (const order of bothWays(sides)) {
    it(`keeps writers out until mixed readers have left, ${order[0].label}'s first`, async (world) => {
      const peers = await Promise.all(order.map(({ peer }) => peer(world)));
      const [readers, writers] = ['read', 'write'].map((kind) => peers.map((peer) => peer.party(kind, world.name)));
      for (const reader of readers) expect(await reader.take(0)).toBe(true);
      for (const reader of readers) {
        for (const writer of writers) expect(await writer.take(0)).toBe(false);
        await reader.give();
      }
      expect(await writers[0].take(0)).toBe(true);
      await writers[0].give();
    });
  }
}

export function sharesTokens(it, sides) {
  it('issues one rising sequence of tokens', async (world) => {
    const locks = await Promise.all(sides.map(async ({ peer }) => (await peer(world)).fenced(world.name)));
    const tokens = [];
    for (let i = 0; i < 10; i++) tokens.push(await locks[i % 2].nextToken());
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
    expect(Number(await world.redis.get(`redisson_lock_token:{${world.name}}`))).toBe(tokens.at(-1));
  });
}

/** Even to an `other` side that knows no tickets, a detached lock is held like any lock. */
export function respectsParkedLocks(it, other) {
  it(`${other.label} waits for a detached lock, and can force it open`, async (world) => {
    const [locks, peer] = [await world.service(), await other.peer(world)];
    const rival = peer.party('plain', world.name);
    const park = async () => locks.detach(await locks.lock(world.name, { kind: 'fenced' }), 600_000);

    const ticket = await park();
    expect(await rival.take(0)).toBe(false);
    const waiting = rival.take(PROMPTLY);
    await world.untilWaiting();
    await (await locks.resume(ticket)).unlock();
    expect(await waiting).toBe(true);
    await rival.give();

    const forced = await park();
    expect(await peer.forcer(world.name).forceUnlock()).toBe(true);
    expect(await rival.take(0)).toBe(true);
    await expect(locks.resume(forced)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await rival.give();
  });
}

/** In each pair, the first kind is the hot processes', and the second the visitor's. */
export function letsIn(it, [hot, visiting], pairs) {
  for (const [held, asked] of pairs) {
    it.serial(
      `${visiting.label}'s ${asked} gets in beside four hot processes of ${hot.label}'s ${held}`,
      async (world) => {
        const { name, redis } = world;
        const value = async () => Number(await redis.get(`${name}-value`));
        await prepare(world, held);
        const visitor = (await visiting.peer(world)).party(asked, name);
        const churns = (await hot.fleet(world)).map((peer) => peer.churn(held, name, 8));
        const stop = () => Promise.all(churns.map((churn) => churn.stop()));
        world.cleanups.push(stop);

        const visits = 5;
        for (let i = 0; i < visits; i++) {
          const before = await value();
          await until(async () => (await value()) > before + 20);
          const start = performance.now();
          expect(await visitor.take(PROMPTLY)).toBe(true);
          const waited = performance.now() - start;
          await redis.set(`${name}-value`, (await value()) + 1);
          await visitor.give();
          expect(waited).toBeLessThan(LONGEST_WAIT);
        }
        const updates = (await stop()).reduce((total, count) => total + count, visits);
        expect(await value()).toBe(updates);
      },
    );
  }
}
