// What this code shares with releases from 0acadfc on: results, tickets, elections, presence and the queue of processes.
import { elapse, until } from '../support/wait.mjs';
import { bothWays, expectWaking, PROMPTLY } from './scenarios.js';

const KEPT = { ttl: 600_000 };
const QUEUED_KINDS = ['plain', 'fenced', 'write'];

const peersOf = (world, sides) => Promise.all(sides.map(({ peer }) => peer(world)));

export function sharesResults(it, [first, second]) {
  const flightsOf = async (world, options: object = KEPT) =>
    (await peersOf(world, [first, second])).map((peer) => peer.flight(world.name, options));

  // A result with a staleFor is read in another way.
  for (const options of [KEPT, { ...KEPT, staleFor: 1000 }]) {
    it(`${second.label} reads and forgets ${first.label}'s results, with ${Object.keys(options)}`, async (world) => {
      const [writer, reader] = await flightsOf(world, options);
      // `undefined` reaches another process only as a missing argument.
      for (const args of [[{ price: 7, name: 'é"\n' }], [null], [], ['x'.repeat(200_000)]]) {
        expect(await writer.get(...args)).toEqual(args[0]);
        expect(await reader.get('loaded again')).toEqual(args[0]);
        await reader.forget();
      }
    });
  }

  // Only this code takes a ttl of 0.
  for (const ttl of [first.build === 'current' ? 0 : 1, KEPT.ttl]) {
    it(`${second.label} waits for ${first.label}'s load with a ttl of ${ttl}, and wakes by message`, async (world) => {
      const peers = await peersOf(world, [first, second]);
      const [loader, waiter] = [peers[0].flight(world.name, { ttl }), peers[1].flight(world.name, { ttl: ttl || 1 })];
      await loader.begin();
      const isShared = waiter.get('its own').then((value) => value === 'shared');
      await expectWaking(world, waiter, isShared, () => loader.finish('shared'));
      if (ttl <= 1) await until(async () => (await waiter.get('later')) === 'later', 2000);
    });
  }

  it(`${second.label} loads when ${first.label}'s load fails`, async (world) => {
    const [loader, waiter] = await flightsOf(world);
    await loader.begin();
    const isOwn = waiter.get('its own').then((value) => value === 'its own');
    await expectWaking(world, waiter, isOwn, () => loader.fail());
  });

  it(`${second.label}'s forget overtakes ${first.label}'s load`, async (world) => {
    const [loader, forgetter] = await flightsOf(world);
    await loader.begin();
    await forgetter.forget();
    expect(await loader.finish('old')).toBe('old');
    expect(await forgetter.get('new')).toBe('new');
    expect(await loader.get('newer')).toBe('new');
  });

  it(`${second.label} serves and refreshes ${first.label}'s stale result`, async (world) => {
    const [writer, reader] = await peersOf(world, [first, second]);
    await writer.flight(world.name, { ttl: 1, staleFor: 600_000 }).get('old');
    await elapse(5);
    const options = { ...KEPT, staleFor: 600_000 };
    expect(await reader.flight(world.name, options).get('new')).toBe('old');
    const again = writer.flight(world.name, options);
    await until(async () => (await again.get('new')) === 'new');
  });
}

export function sharesTickets(it, [first, second]) {
  for (const kind of ['plain', 'fenced']) {
    it(`${second.label} resumes ${first.label}'s ticket for a ${kind} lock, once`, async (world) => {
      const peers = await peersOf(world, [first, second]);
      const [issuer, redeemer] = peers.map((peer) => peer.tickets(world.name));
      const { ticket, token } = await issuer.detach(kind);
      const rival = peers[1].party(kind, world.name);
      expect(await rival.take(0)).toBe(false);
      expect(await redeemer.redeem(ticket)).toBe(token);
      expect([await issuer.redeem(ticket), await redeemer.redeem(ticket)]).toEqual(['LOCK_LOST', 'LOCK_LOST']);
      expect(await rival.take(0)).toBe(true);
      await rival.give();
    });
  }
}

export function sharesElections(it, [first, second]) {
  it(`${first.label}'s leader is known to ${second.label}'s follower, and hands over to it`, async (world) => {
    const peers = await peersOf(world, [first, second]);
    const leader = peers[0].candidate(world.name);
    const token = await leader.untilElected();
    const follower = peers[1].candidate(world.name);
    await world.untilWaiting();
    expect(await follower.leader()).toMatchObject({ pid: await leader.pid() });
    expect([await leader.isLeader(), await follower.isLeader()]).toEqual([true, false]);
    await leader.stop();
    expect(await follower.untilElected()).toBeGreaterThan(token);
    expect(await leader.leader()).toMatchObject({ pid: await follower.pid() });
    await follower.stop();
  });
}

export function sharesDeadlocks(it, sides) {
  it('reports a deadlock between the two in each', async (world) => {
    const names = [`${world.name}-a`, `${world.name}-b`];
    const members = (await peersOf(world, sides)).map((peer, i) => peer.deadlocker(names[i], names[1 - i]));
    for (const member of members) await member.untilHolding();
    for (const member of members) await member.go();
    expect(await Promise.all(members.map((member) => member.untilReported()))).toEqual([names, names]);
    await world.redis.del(names[0]);
  });
}

export function sharesQueueOfProcesses(it, sides) {
  for (const kind of QUEUED_KINDS) {
    for (const order of bothWays(sides)) {
      it.serial(`serves mixed processes at a ${kind} lock in order, ${order[0].label}'s first`, async (world) => {
        const fleets = await Promise.all(order.map(({ fleet }) => fleet(world)));
        const [holder, ...parties] = [0, 0, 1, 1, 0, 1].map((side, i) =>
          fleets[side][(i % 2) + 2 * Number(i > 3)].party(kind, world.name),
        );
        await holder.take(0);
        const [served, waiters] = [[], []];
        for (const [i, party] of parties.entries()) {
          waiters.push(party.take(PROMPTLY).then((taken) => (served.push(taken && i), party.give())));
          await until(async () => (await world.redis.zcard(`redisson_turns:{${world.name}}`)) === i + 1);
        }
        await holder.give();
        await Promise.all(waiters);
        expect(served).toEqual([0, 1, 2, 3, 4]);
      });
    }

    it.serial(`starves no process at a ${kind} lock, with two hot ones of each`, async (world) => {
      const fleets = await Promise.all(sides.map(({ fleet }) => fleet(world)));
      const churns = fleets.flatMap((fleet) => fleet.slice(0, 2)).map((peer) => peer.churn(kind, world.name, 8));
      const stop = () => Promise.all(churns.map((churn) => churn.stop()));
      world.cleanups.push(stop);
      const value = async () => Number(await world.redis.get(`${world.name}-value`));
      await until(async () => (await value()) > 2000, 40_000);
      const counts = await stop();
      expect(counts.reduce((a, b) => a + b)).toBe(await value());
      // An even share is 500. Stopping alone gives each process 8.
      expect(Math.min(...counts)).toBeGreaterThan(100);
    });
  }
}
