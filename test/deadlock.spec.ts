import { runAsOwner } from '../lib/index.js';
import { Graph } from '../lib/presence/deadlock/graph.js';
import { Reader } from '../lib/presence/deadlock/reader.js';
import { Suspects } from '../lib/presence/deadlock/suspects.js';
import { leave, meeting, never, reportsIn, startRing, TIME_TO_REPORT } from './support/deadlocks.js';
import { elapse, gate, times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn();
const namesIn = (world) => ['a', 'b', 'c'].map((letter) => `${world.name}-${letter}`);
const deadlockWarnings = (world) => world.warnings().filter((line) => line.startsWith('Deadlock'));

/** Runs `stage` on one client, and gives the names held in the cycle that is reported. */
async function cycleOf(world, stage) {
  const cycles = reportsIn(world);
  leave(stage(await world.service(), ...namesIn(world)));
  await until(() => cycles.length > 0);
  return cycles[0].map(({ name }) => name.at(-1)).sort();
}

describe('a deadlock in memory', () => {
  it('is reported once for the process, as a story, and nothing is rejected', async (world) => {
    const cycles = reportsIn(world);
    const [a, b] = namesIn(world);
    const services = await times(2, () => world.service());
    const ended = Promise.race(startRing(services, [a, b]));
    await until(() => cycles.length > 0);
    expect(await Promise.race([ended, elapse(1500).then(() => 'waiting')])).toBe('waiting');

    expect(cycles).toHaveLength(1);
    expect(cycles[0].toSorted((x, y) => x.name.localeCompare(y.name))).toEqual([
      { name: a, label: 'member 0', host: expect.any(String), pid: process.pid },
      { name: b, label: 'member 1', host: expect.any(String), pid: process.pid },
    ]);
    expect(deadlockWarnings(world)).toEqual([
      expect.stringMatching(`"member 0" on \\S+ pid ${process.pid} holds "${a}" and waits for "${b}"\\.`),
    ]);
  });

  it('is found between branches that re-enter one lock', async (world) => {
    const stage = (locks, a, b) =>
      locks.withLock(a, () => {
        const meet = meeting(2);
        const nest = (outer, inner) => locks.withLock(outer, () => meet().then(() => locks.withLock(inner, never)));
        return Promise.all([nest(a, b), nest(b, a)]);
      });
    expect(await cycleOf(world, stage)).toEqual(['a', 'b']);
  });

  it("is found through an owner's lock, and a list's first lock", async (world) => {
    const stage = (locks, a, b) =>
      runAsOwner(async () => {
        await locks.lock(b);
        leave(runAsOwner(() => locks.withLock([a, b], never)));
        await until(() => locks.isLocked(a));
        await locks.lock(a);
      });
    expect(await cycleOf(world, stage)).toEqual(['a', 'b']);
  });

  it('is found through permits when every holder is stuck', async (world) => {
    const stage = (locks, a, b) => {
      const meet = meeting(3);
      const permit = (body) => locks.withPermit(a, body, { permits: 2 });
      const holder = () => permit(() => meet().then(() => locks.withLock(b, never)));
      return Promise.all([holder(), holder(), locks.withLock(b, () => meet().then(() => permit(never)))]);
    };
    expect(await cycleOf(world, stage)).toEqual(['a', 'b']);
  });

  for (const [asked, total, isStuck] of [
    [1, 2, false],
    [2, 1, true],
  ] as const) {
    it(`is ${isStuck ? '' : 'not '}seen if a waiter asked for ${asked} permits, and there are now ${total}`, async (world) => {
      const [locks, cycles, meet, [pool, row]] = [await world.service(), reportsIn(world), meeting(2), namesIn(world)];
      const permit = (permits, body) => locks.withPermit(pool, body, { permits });
      const finish = gate();
      leave(permit(2, () => meet().then(() => locks.withLock(row, never))));
      const free = permit(2, () => finish.opened);
      leave(locks.withLock(row, () => meet().then(() => permit(asked, never))));
      await until(() => locks.snapshot().waits.length === 2);
      await (await world.client()).getPermitExpirableSemaphore(pool).setPermits(total);
      if (isStuck) await (finish.open(), free);
      else leave(free);
      await (isStuck ? until(() => cycles.length > 0) : elapse(TIME_TO_REPORT));
      expect(cycles).toHaveLength(Number(isStuck));
    });
  }

  for (const weight of [1, 2]) {
    it(`is ${weight > 1 ? '' : 'not '}seen if 3 of 4 permits are stuck, and a waiter needs ${weight}`, async (world) => {
      const [locks, cycles, meet, [pool, row]] = [await world.service(), reportsIn(world), meeting(3), namesIn(world)];
      const permit = (weight, body) => locks.withPermit(pool, body, { permits: 4, weight });
      leave(permit(3, () => meet().then(() => locks.withLock(row, never))));
      leave(permit(1, () => meet().then(never)));
      leave(locks.withLock(row, () => meet().then(() => permit(weight, never))));
      await (weight > 1 ? until(() => cycles.length > 0) : elapse(TIME_TO_REPORT));
      expect(cycles).toHaveLength(weight - 1);
    });
  }

  it('is found through a single-flight load', async (world) => {
    const stage = (locks, a, b) => {
      const meet = meeting(2);
      const get = () => locks.singleFlight(a, () => meet().then(() => locks.withLock(b, never)), { ttl: 1000 });
      return Promise.all([get(), locks.withLock(b, () => meet().then(get))]);
    };
    expect(await cycleOf(world, stage)).toEqual(['a', 'b']);
  });

  it('between loads comes with advice that needs no unlock', async (world) => {
    const stage = (locks, a, b) => {
      const meet = meeting(2);
      const get = (name, load) => locks.singleFlight(name, load, { ttl: 1000 });
      const nest = (outer, inner) => get(outer, () => meet().then(() => get(inner, never)));
      return Promise.all([nest(a, b), nest(b, a)]);
    };
    expect(await cycleOf(world, stage)).toEqual(['a', 'b']);
    expect(deadlockWarnings(world)).toEqual([expect.stringMatching(/To end it, call LockService.forget/)]);
  });

  it('is not seen in waits that only look like one', async (world) => {
    const cycles = reportsIn(world);
    const locks = await world.service();
    const [self, pool, lock, left, right, ended, other] = [...'1234567'].map((n) => world.name + n);
    leave(locks.withLock(self, () => times(2, () => locks.withLock(self, never, { reentrant: false }))));

    // One of the permits' holders is free to finish.
    const atPool = meeting(3);
    const permit = (body) => locks.withPermit(pool, body, { permits: 2 });
    leave(permit(() => atPool().then(never)));
    leave(permit(() => atPool().then(() => locks.withLock(lock, never))));
    leave(locks.withLock(lock, () => atPool().then(() => permit(never))));

    // The wait was started by a body that has ended, and a stranger has its lock.
    const bodyEnded = gate();
    leave(locks.withLock(other, () => bodyEnded.opened.then(() => locks.withLock(ended, never))));
    await locks.withLock(ended, () => leave(locks.withLock(other, never)));
    await locks.lock(ended);
    bodyEnded.open();

    // A follower waits for ever, and the body that started its campaign does not wait for it.
    const [rival, post, desk] = [await world.service(), `${world.name}-post`, `${world.name}-desk`];
    const atDesk = meeting(2);
    rival.elect(post, () => atDesk().then(() => rival.withLock(desk, never)));
    leave(locks.withLock(desk, () => atDesk().then(() => (locks.elect(post, never), never()))));

    // A member has lost its lock to a stranger, and does not know yet.
    const [stranger, meet] = [await world.service(), meeting(3)];
    leave(locks.withLock(left, () => meet().then(() => locks.withLock(right, never))));
    leave(locks.withLock(right, () => meet().then(() => stranger.withLock(left, never))));
    await until(() => locks.isLocked(left));
    world.memory.entry(left).forgetHolders();
    await stranger.lock(left);
    await meet();

    await elapse(TIME_TO_REPORT);
    expect(locks.snapshot().waits).toHaveLength(8);
    expect(cycles).toEqual([]);
  });
});

describe("a client's reading of other clients' links", () => {
  const end = (name) => ({ id: name, name, kind: 'plain', family: 'mutex' });
  const linkOf = (held, awaited) => ({ hold: end(held), wait: end(awaited), beat: 0 });

  /** It waits for "pool", whose holders wait for `names`. Gives the requests that each of its rounds makes. */
  function readerOf(names, { isVersioned = true } = {}) {
    const record = { keyPrefix: '', name: 'pool', time: 0, beat: 0, body: names.map((name) => linkOf('pool', name)) };
    const text = JSON.stringify({ ...record, ...(isVersioned && { isVersioned }) });
    let requests;
    const store = {
      keyPrefix: '',
      pool: '1',
      post: never as never,
      version: async (_, name) => (requests.checks++, name === 'pool' ? store.pool : ''),
      read: async () => (requests.reads++, [{ author: 'other', text, age: 0 }]),
    };
    const reader = new Reader(store, 'self');
    async function round(afresh = false) {
      requests = { checks: 0, reads: 0 };
      expect(await reader.follow([linkOf('order', 'pool')], afresh)).toHaveLength(names.length + 1);
      return requests;
    }
    return { store, round };
  }

  test('is repeated only after a change, or for the beats of a suspect', async () => {
    const { store, round } = readerOf(['row']);
    const reads = [await round(), await round(), await round(true)];
    store.pool = '2';
    expect([...reads, await round(), await round()].map(({ reads }) => reads)).toEqual([1, 0, 1, 1, 0]);
  });

  test('is repeated while an older release is among the authors', async () => {
    const { round } = readerOf(['row'], { isVersioned: false });
    expect([await round(), await round()]).toMatchObject([{ reads: 1 }, { reads: 1 }]);
  });

  test.each([99, 499])('checks 50 names a round, of %d that the others wait for', async (count) => {
    const { round } = readerOf(Array.from({ length: count }, (_, i) => `row-${i}`));
    await round();
    let checks = 0;
    for (let i = 0; i < 10; i++) checks += (await round()).checks;
    expect(Math.round(checks / 100)).toBe(5);
  });
});

describe('a cycle that is read in pieces', () => {
  const end = (id, name) => ({ id, name, kind: 'plain', family: 'mutex' });
  const reading = (beatOfA, beatOfB, holdOfB = 'hold b') => {
    const links = [
      { hold: end('hold a', 'a'), wait: end('wait b', 'b'), beat: beatOfA },
      { hold: end(holdOfB, 'b'), wait: end('wait a', 'a'), beat: beatOfB },
    ];
    return new Graph(links).cyclesThrough(links);
  };
  const confirmations = (...readings) => {
    const suspects = new Suspects();
    return readings.map((cycles) => suspects.review(cycles).length);
  };

  test('is confirmed once every member has vouched for it after the whole was seen', () => {
    expect(confirmations(reading(0, 0), reading(5, 5), reading(7, 6), reading(8, 7))).toEqual([0, 0, 0, 1]);
  });

  test('is not confirmed while a member is silent', () => {
    expect(confirmations(...[0, 1, 2, 3, 4, 5].map((beat) => reading(beat, 9)))).not.toContain(1);
  });

  test('is not confirmed by different holds of one name', () => {
    expect(confirmations(...[0, 1, 2, 3, 4, 5].map((beat) => reading(beat, beat, `hold ${beat}`)))).not.toContain(1);
  });
});
