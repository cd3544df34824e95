// This code beside each release, as in a rolling deploy.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { cliOf, RELEASES } from '../../scripts/builds.mjs';
import { startCluster, startSingle } from '../support/deployments.mjs';
import { elapse, times } from '../support/wait.mjs';
import { scenariosOn } from '../support/world.js';
import { sharesDeadlocks, sharesElections, sharesQueueOfProcesses, sharesResults, sharesTickets } from './features.js';
import { currentSide, fleetOf, localPeer, shared, startPeer } from './peers.js';
import {
  bothWays,
  excludesAndWakes,
  KINDS,
  letsIn,
  pairsOf,
  PROMPTLY,
  renews,
  respectsParkedLocks,
  sharesQueuesAndReaders,
  sharesTokens,
  standOff,
} from './scenarios.js';

const PAIRS = pairsOf(KINDS);
const LOCK_KINDS = ['plain', 'fair', 'fenced', 'read', 'write'];
const LEASE = 2400;
/** Longer than either version leaves between two polls. */
const PAST_A_POLL = 1500;

const starterOf = (release) => (options) => startPeer(release, options);

const sidesOf = (build) => [
  { ...currentSide(), build: 'current' },
  { label: 'the release', build, peer: shared(starterOf(build)), fleet: fleetOf(starterOf(build)) },
];

/** The first release has only locks, semaphores and latches. */
const hasFeatures = (release) => release !== RELEASES[0];

function sharesFeatures(it, sides) {
  if (!hasFeatures(sides[1].build)) return;
  sharesDeadlocks(it, sides);
  for (const order of bothWays(sides))
    for (const shares of [sharesResults, sharesTickets, sharesElections]) shares(it, order);
}

async function cli(world, { build }, ...words) {
  const { address } = await world.deployment.options();
  const args = [cliOf(build), ...words, '--json', '--address', address];
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
}

describe.each(RELEASES)('beside %s on one server', (release) => {
  const it = scenariosOn(startSingle);
  const sides = sidesOf(release);
  const brief = { lockWatchdogTimeout: LEASE };
  const briefSides = [
    { ...sides[0], peer: (world) => localPeer(world, brief) },
    { ...sides[1], peer: shared(starterOf(release), brief) },
  ];

  excludesAndWakes(it, sides, PAIRS);
  sharesQueuesAndReaders(it, sides);
  sharesTokens(it, sides);
  respectsParkedLocks(it, sides[1]);
  sharesFeatures(it, sides);
  if (hasFeatures(release)) sharesQueueOfProcesses(it, sides);
  for (const order of bothWays(briefSides)) renews(it, order, pairsOf(['plain', 'fair', 'permit']), LEASE);

  for (const [first, second] of bothWays(sides)) {
    letsIn(it, [first, second], PAIRS);

    it(`control: with its messages dropped, ${second.label} sleeps through a release`, async (world) => {
      const proxy = Object.assign(world.proxy(), { muted: true });
      const deaf = await (second.build === 'current'
        ? localPeer(world, { proxy })
        : startPeer(release, await world.deployment.options(proxy)));
      world.cleanups.push(() => deaf.kill?.());
      const { holder, rival } = await standOff(world, [first, { peer: () => deaf }], ['plain', 'plain']);
      const waiting = rival.take(25_000);
      await world.untilWaiting();
      await rival.untilAsleep();
      await holder.give();
      expect(await Promise.race([waiting, elapse(PAST_A_POLL).then(() => 'asleep')])).toBe('asleep');
    });

    describe(`what ${first.label} stored, ${second.label} uses`, () => {
      const objectsOf = (world, getter) =>
        Promise.all([first, second].map(async ({ peer }) => (await peer(world)).object(getter, world.name)));

      it('expirable permits, by their ids', async (world) => {
        const [writer, reader] = await objectsOf(world, 'getPermitExpirableSemaphore');
        await writer.trySetPermits(3);
        const [lasting, leased] = [await writer.acquire(), await writer.acquire({ leaseTime: 60_000 })];
        expect(await reader.getPermits()).toBe(3);
        expect(await reader.acquiredPermits()).toBe(2);
        expect(await reader.getLeaseTime(lasting)).toBe(await writer.getLeaseTime(lasting));
        expect(await reader.getLeaseTime(leased)).toBeGreaterThan(30_000);
        expect(await reader.updateLeaseTime(leased, 50)).toBe(true);
        await reader.release(lasting);
        expect(await writer.tryRelease(lasting)).toBe(false);
        expect(await writer.tryAcquire({ permits: 3, waitTime: PROMPTLY })).toHaveLength(3);
      });

      it("withPermit's total", async (world) => {
        const holder = (await first.peer(world)).party('permit', world.name);
        await holder.take(0);
        const [, reader] = await objectsOf(world, 'getPermitExpirableSemaphore');
        expect(await reader.getPermits()).toBe(1);
        expect(await reader.availablePermits()).toBe(0);
        await holder.give();
        expect(await reader.availablePermits()).toBe(1);
      });

      it("a semaphore's count", async (world) => {
        const [writer, reader] = await objectsOf(world, 'getSemaphore');
        await writer.trySetPermits(5);
        await writer.acquire({ permits: 2 });
        expect(await reader.trySetPermits(9)).toBe(false);
        expect(await reader.tryAcquire({ permits: 4 })).toBe(false);
        await reader.release();
        expect(await writer.drainPermits()).toBe(4);
      });

      it("a latch's count", async (world) => {
        const [writer, reader] = await objectsOf(world, 'getCountDownLatch');
        await writer.trySetCount(3);
        await writer.countDown();
        expect(await reader.trySetCount(9)).toBe(false);
        expect(await reader.getCount()).toBe(2);
      });

      for (const kind of LOCK_KINDS.filter((kind) => kind !== 'read')) {
        it(`what is left of a ${kind} lock's holdAtLeast`, async (world) => {
          const holder = (await first.peer(world)).party(kind, world.name, { holdAtLeast: PAST_A_POLL });
          const rival = (await second.peer(world)).party(kind, world.name);
          const start = performance.now();
          await holder.take(0);
          await holder.give();
          expect(await rival.take(PROMPTLY)).toBe(true);
          // Redis counts whole milliseconds, on a clock of its own.
          expect(performance.now() - start).toBeGreaterThan(PAST_A_POLL - 20);
          await rival.give();
        });
      }

      it('a held lock, to force it open', async (world) => {
        const { rival } = await standOff(world, [first, second], ['plain', 'plain']);
        const [, lock] = await objectsOf(world, 'getLock');
        expect(await lock.isLocked()).toBe(true);
        expect(await lock.forceUnlock()).toBe(true);
        expect(await rival.take(0)).toBe(true);
        await rival.give();
      });
    });

    it.serial(`${second.label}'s command line lists, inspects and unlocks ${first.label}'s locks`, async (world) => {
      const [holding, waiting] = [await first.peer(world), await localPeer(world)];
      const names = LOCK_KINDS.map((kind) => `${world.name}-${kind}`);
      const waiters = await times(names.length, async (i) => {
        await holding.party(LOCK_KINDS[i], names[i]).take(0);
        return { taken: waiting.party(LOCK_KINDS[i].replace('read', 'write'), names[i]).take(50_000) };
      });
      // Whatever long holds and waits store beside a lock must not pass for one.
      await elapse(PAST_A_POLL);

      const listed = await cli(world, second, 'list', `*${world.name}*`);
      const expected = LOCK_KINDS.toSorted().map((kind) => ({
        name: `${world.name}-${kind}`,
        kind: kind.replace('plain', 'lock'),
        holders: [{ runtime: 'node', pid: expect.any(Number) }],
      }));
      expect(listed).toMatchObject(expected);
      expect(await cli(world, second, 'inspect', `${world.name}-fair`)).toMatchObject({ queueLength: 1 });
      for (const [i, name] of names.entries()) {
        expect(await cli(world, second, 'unlock', name, '--yes')).toMatchObject({ name, unlocked: true });
        expect(await waiters[i].taken).toBe(true);
      }
    });
  }
});

describe.each(RELEASES)('beside %s on a cluster', (release) => {
  const it = scenariosOn(startCluster);
  const sides = sidesOf(release);
  excludesAndWakes(it, sides, PAIRS);
  sharesTokens(it, sides);
  sharesFeatures(it, sides);
});

// Each release compiles the programs written up to it, which shows that it really accepted them.
test.concurrent.each([...RELEASES, 'current'])('released programs compile against the types of %s', async (build) => {
  const args = ['node_modules/typescript/bin/tsc', '--project', `test/compat/program/tsconfig.${build}.json`];
  const { stdout, code } = await promisify(execFile)(process.execPath, args).catch((error) => error);
  expect({ stdout, code }).toEqual({ stdout: '', code: undefined });
});
