import { AsyncLocalStorage } from 'node:async_hooks';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  ClientClosedError,
  ConfigError,
  currentLock,
  LockLostError,
  LockService,
  onLockEvent,
} from '../../lib/index.js';
import { abortOf, elapse, gate, until } from '../support/wait.mjs';
import { LEASE } from './leases.js';

/** A process in the world's election, and the handle of each of its terms. */
export async function candidate(world, { body = (_handle): unknown => undefined, election = {}, ...options } = {}) {
  const client = await world.client(options);
  const terms = [];
  const record = (handle) => (terms.push(handle), body(handle));
  return { client, terms, election: new LockService(client).elect(world.name, record, election) };
}

export async function leader(world, options = {}) {
  const joined = await candidate(world, options);
  await until(() => joined.terms.length > 0);
  return joined;
}

export function electionContract(it) {
  describe('an election', () => {
    it('has one leader, and hands over by message once its body has settled', async (world) => {
      const finish = gate();
      const first = await leader(world, { body: () => finish.opened, shutdownTimeout: 60_000 });
      const second = await candidate(world);
      await world.stopPolling(second.client, 5000);
      expect(first.election.isLeader).toBe(true);
      expect(await second.election.leader()).toEqual({ host: hostname().slice(-28), pid: process.pid });

      const stopping = first.election.stop();
      expect(first.terms[0].signal.reason).toBeInstanceOf(LockLostError);
      expect(first.election.isLeader).toBe(false);
      expect(await second.client.getLock(world.name).isLocked()).toBe(true);
      expect(second.election.isLeader).toBe(false);
      finish.open();
      await stopping;
      await until(() => second.election.isLeader, 4000);
      expect(second.terms[0].token).toBeGreaterThan(first.terms[0].token);

      await second.election.stop();
      expect(await first.election.leader()).toBeNull();
      expect(world.warnings()).toEqual([]);
      await world.untilNothingRemains();
    });

    it("keeps a leader whose body returned, whatever the module's limits", async (world) => {
      const limits = { waitTime: 0, maxWaiters: 0, maxHoldTime: 1 };
      const first = await leader(world, { ...limits, election: { watchdogTimeout: LEASE } });
      const second = await candidate(world, limits);
      await elapse(1.2 * LEASE);
      expect(first.election.isLeader).toBe(true);
      expect(first.terms).toHaveLength(1);
      await first.election.stop();
      await until(() => second.election.isLeader);
      expect(await second.client.getLock(world.name).remainTimeToLive()).toBeLessThanOrEqual(15_000);
      expect(world.warnings()).toEqual([]);
    });

    it('campaigns again after a loss, but not while a body of this process is running', async (world) => {
      const finish = gate();
      const { client, terms, election } = await leader(world, { body: () => finish.opened });
      const twin = new LockService(client).elect(world.name, (handle) => terms.push(handle));
      await client.getLock(world.name).forceUnlock();
      expect((await abortOf(terms[0].signal)).message).toMatch(/gone from Redis/);
      expect(election.isLeader).toBe(false);
      await elapse(100);
      expect(terms).toHaveLength(1);
      await twin.stop();
      finish.open();
      await until(() => election.isLeader);
      expect(terms[1].token).toBeGreaterThan(terms[0].token);
    });

    it('aborts the signal of a leader that unlocks, before the release is sent', async (world) => {
      const [handle] = (await leader(world)).terms;
      const unlocking = handle.unlock();
      expect(handle.signal.aborted).toBe(true);
      await unlocking;
    });

    it('lets a follower go first after an error, and logs it', async (world) => {
      const fail = gate();
      const first = await leader(world, { body: () => fail.opened.then(() => Promise.reject(new Error('No disk'))) });
      const second = await candidate(world);
      await world.stopPolling(second.client, 5000);
      fail.open();
      await until(() => second.election.isLeader);
      expect(first.terms[0].signal.aborted).toBe(true);
      expect(world.errors()).toEqual([expect.stringMatching(/leader failed.*"No disk".*again.\n.*\n +at .*election/)]);
      await second.election.stop();
      await until(() => first.terms.length === 2);
    });

    it('waits only shutdownTimeout for a body that ignores its signal, and leaves it the lock', async (world) => {
      const finish = gate();
      const { client, election } = await leader(world, { body: () => finish.opened, shutdownTimeout: 50 });
      await election.stop();
      expect(world.warnings()).toEqual([expect.stringMatching(/has not finished within shutdownTimeout/)]);
      expect(await client.getLock(world.name).isLocked()).toBe(true);
      finish.open();
      await until(async () => !(await client.getLock(world.name).isLocked()));
    });

    it('can be stopped from inside its body, which runs in a scope', async (world) => {
      let seen;
      const joined = gate();
      const { election, client } = await leader(world, {
        async body(handle) {
          const isCurrent = currentLock() === handle;
          await joined.opened;
          await election.stop();
          seen = { isCurrent, holds: await client.getLock(world.name).getHoldCount() };
        },
      });
      joined.open();
      expect(await until(() => seen)).toEqual({ isCurrent: true, holds: 1 });
      await world.untilNothingRemains();
    });

    it('ends with its client, and takes a body that throws on its signal for no fault', async (world) => {
      const body = ({ signal }) => sleep(60_000, undefined, { signal });
      const { client, election } = await leader(world, { body, shutdownTimeout: 60_000 });
      await client.shutdown();
      expect(election.isLeader).toBe(false);
      expect([...world.warnings(), ...world.errors()]).toEqual([]);
      expect(() => new LockService(client).elect(world.name, body)).toThrow(ClientClosedError);
      await world.untilNothingRemains();
    });

    it('tells the calls that re-entered its lock when the term ends, and those that re-enter it later', async (world) => {
      const client = await world.client({ shutdownTimeout: 60_000 });
      const locks = new LockService(client);
      const signals = [];
      const inner = ({ signal }) => (signals.push(signal), abortOf(signal));
      const election = client.elect(world.name, async () => {
        await locks.withLock(world.name, () => locks.withLock([world.name, `${world.name}-other`], inner));
        await locks.withLock(world.name, inner);
      });
      await until(() => signals.length > 0);
      expect(signals[0].aborted).toBe(false);
      await election.stop();
      expect(signals.map(({ reason }) => reason.message)).toEqual(Array(2).fill(expect.stringMatching(/was stopped/)));
      await world.untilNothingRemains();
    });

    it('begins no term once its client has begun to close', async (world) => {
      const client = await world.client();
      await client.engine.coordinator.drain();
      const terms = [];
      client.elect(world.name, (handle) => terms.push(handle));
      await client.getLock(world.name).withLock(() => undefined, { waitTime: 5000 });
      expect(terms).toEqual([]);
    });

    it('sees nothing of the requests that start and stop it', async (world) => {
      const request = new AsyncLocalStorage();
      const client = await world.client();
      const seen = [];
      const look = () => seen.push(request.getStore());
      for (const type of ['elected', 'deposed'] as const)
        world.cleanups.push(onLockEvent(type, ({ name }) => name === world.name && look()));
      const body = ({ signal }) => (look(), signal.addEventListener('abort', look));
      const election = request.run('first', () => client.elect(world.name, body));
      await until(() => election.isLeader);
      await request.run('second', () => election.stop());
      expect(seen).toEqual(Array(4).fill(undefined));
    });

    it('refuses bad arguments at once', async (world) => {
      const locks = await world.service();
      const body = () => undefined;
      expect(() => locks.elect('', body)).toThrow(ConfigError);
      expect(() => locks.elect(world.name, {} as never)).toThrow(/function to run/);
      expect(() => locks.elect(world.name, body, { leaseTime: 5 } as never)).toThrow(/leaseTime is not a known/);
      expect(() => locks.elect(world.name, body, { watchdogTimeout: 1 })).toThrow(/watchdogTimeout must be/);
    });
  });
}
