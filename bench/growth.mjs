// Jobs whose cost must grow no faster than their size. Each runs at `size` and at ten times that.
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { cliOf, loadBuild } from '../scripts/builds.mjs';
import { abortOf, gate, nextTurn, times, until } from '../test/support/wait.mjs';
import { buildOf, openService, optionsFor } from './contestants.mjs';
import { GRACE, heapUsed, readCounters } from './measure.mjs';

const nothing = () => undefined;
const namesOf = (size) => Array.from({ length: size }, (_, i) => `name-${i}`);

async function timeOf(job) {
  const start = performance.now();
  await job();
  return performance.now() - start;
}

const holdAll = (client, size) => Promise.all(namesOf(size).map((name) => client.getLock(name).lock()));
const unlockAll = (handles) => Promise.all(handles.map((handle) => handle.unlock()));

/** A cost is in milliseconds, unless the job names another `unit`. */
export const GROWTH = [
  {
    id: 'holds',
    title: "an owner's holds",
    size: 2000,
    cost: (size, { library, client }) =>
      timeOf(() => library.runAsOwner(async () => unlockAll(await holdAll(client, size)))),
  },
  {
    id: 'list',
    title: 'list re-entry',
    size: 500,
    cost: (size, { locks }) =>
      timeOf(() => locks.withLock(namesOf(size), () => locks.withLock(namesOf(size), nothing))),
  },
  {
    id: 'chain',
    title: 'chain of re-entry',
    size: 1000,
    cost(size, { locks }) {
      // The turn unwinds the stack, so that only the library's own recursion could overflow it.
      const enter = (depth) => depth > 0 && locks.withLock('name', () => nextTurn().then(() => enter(depth - 1)));
      return timeOf(() => enter(size));
    },
  },
  {
    id: 'hold-count',
    title: 'getHoldCount',
    size: 1000,
    cost: (size, { library, client }) =>
      library.runAsOwner(async () => {
        const handles = await holdAll(client, size);
        const time = await timeOf(() => times(size, (i) => client.getLock(`name-${i}`).getHoldCount()));
        await unlockAll(handles);
        return time;
      }),
  },
  {
    id: 'served',
    title: 'waiters served',
    size: 10_000,
    cost: (size, { locks }) => timeOf(() => times(size, () => locks.withLock('name', nothing))),
  },
  {
    id: 'aborted',
    title: 'waiters aborted',
    size: 10_000,
    async cost(size, { locks }) {
      const [finish, controller] = [gate(), new AbortController()];
      const holder = locks.withLock('name', () => finish.opened);
      const time = await timeOf(() => {
        const waiters = times(size, () =>
          locks.withLock('name', nothing, { signal: controller.signal }).catch(nothing),
        );
        controller.abort();
        return waiters;
      });
      finish.open();
      await holder;
      return time;
    },
  },
  {
    id: 'readers',
    title: 'readers beside two busy writers',
    size: 1000,
    async cost(size, { locks, build, options }) {
      const writers = await times(2, () => openService(build, options));
      const isWriting = gate();
      let isOver = false;
      const writing = writers.map(async (writer) => {
        while (!isOver) await writer.locks.withLock('name', () => (isWriting.open(), sleep(2)), { kind: 'write' });
        await writer.client.shutdown();
      });
      await isWriting.opened;
      const time = await timeOf(() => times(size, () => locks.withLock('name', nothing, { kind: 'read' })));
      isOver = true;
      await Promise.all(writing);
      return time;
    },
  },
  {
    id: 'fair',
    title: 'fair waiters, until a tenth are served',
    size: 5000,
    cost(size, { locks }) {
      return timeOf(
        () =>
          new Promise((resolve, reject) => {
            let served = 0;
            const body = () => void (++served >= size / 10 && resolve());
            // The client's shutdown turns the rest away.
            for (let i = 0; i < size; i++) locks.withLock('name', body, { kind: 'fair' }).catch(reject);
          }),
      );
    },
  },
  {
    id: 'fair-behind-java',
    title: 'fair waiters behind a Java one',
    size: 200,
    async cost(size, { client, data }) {
      const [holder, waiter] = [1, 2].map((thread) => `0b1c2d3e-0000-4000-8000-000000000000:${thread}`);
      const queue = 'redisson_lock_queue:{name}';
      await data.multi().hset('name', holder, 1).pexpire('name', 600_000).rpush(queue, waiter).exec();
      await data.zadd('redisson_lock_timeout:{name}', Date.now() + 900_000, waiter);
      const untilQueued = (length) => until(async () => (await data.llen(queue)) === length);
      const controller = new AbortController();
      return timeOf(async () => {
        const waiters = times(size, () =>
          client.getFairLock('name').lock({ signal: controller.signal }).catch(nothing),
        );
        await untilQueued(size + 1);
        controller.abort();
        await waiters;
        await untilQueued(1);
      });
    },
  },
  {
    id: 'expiring',
    title: 'holds left to expire',
    size: 300,
    unit: 'KB kept',
    async cost(size, { client }) {
      const lock = client.getReadWriteLock('name').readLock();
      const before = heapUsed();
      await times(size, async () => void (await abortOf((await lock.lock({ leaseTime: 1000 })).signal)));
      await nextTurn();
      const kept = heapUsed() - before;
      // This use keeps the lock object alive through the measurement.
      await lock.isLocked();
      return Math.max(kept, 0) / 1000;
    },
  },
  {
    id: 'burst',
    title: 'burst of names',
    size: 20_000,
    cost: (size, { locks }) => timeOf(() => times(size, (i) => locks.withLock(`name-${i}`, nothing))),
  },
  {
    id: 'yaml',
    title: 'YAML entries',
    size: 250,
    cost(size, { library: { Config } }) {
      const natMap = Object.fromEntries(namesOf(size).map((name) => [name, 'b']));
      const text = Config.toYAML({ clusterServersConfig: { nodeAddresses: ['redis://a:1'], natMap } });
      return timeOf(() => Config.fromYAML(text));
    },
  },
  {
    id: 'cli',
    title: 'CLI among 10 KB values',
    size: 500,
    unit: 'KB fetched',
    async cost(size, { build, options, data }) {
      await times(size, (i) => data.hset(`cache-${i}`, 'value', 'x'.repeat(10_000)));
      const sent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await data.info('stats'))[1]);
      const before = await sent();
      await promisify(execFile)(process.execPath, [cliOf(build), 'list', '--address', options.address]);
      return ((await sent()) - before) / 1000;
    },
  },
];

/** What a worker can be asked to do. */
export const growthTasks = (contestant, setup, data) => ({
  /** Runs a job with a new client, on an empty server. */
  async grow(id, size) {
    const [build, options] = [buildOf(contestant), { ...optionsFor(setup), shutdownTimeout: 0 }];
    const library = await loadBuild(build);
    (await import('../scripts/nest-context.mjs')).silenceLogs();
    await data.flushall();
    const service = await openService(build, options);
    const before = await readCounters([data]);
    const cost = await GROWTH.find((job) => job.id === id).cost(size, { ...service, library, build, options, data });
    const commands = (await readCounters([data])).commands - before.commands - 1;
    await service.client.shutdown();
    return { cost, commands };
  },
});

export function growth({ id, size: fullSize, unit = 'ms' }) {
  const sizeAt = (scale) => Math.ceil(fullSize * scale);
  const runAt = async (team, size) => (await team.run([['grow', id, size]], 6 * GRACE))[0];
  async function round({ team, scale }) {
    const size = sizeAt(scale);
    const [small, large] = [await runAt(team, size), await runAt(team, 10 * size)];
    return {
      size,
      small: small.cost,
      large: large.cost,
      smallCommands: small.commands / size,
      largeCommands: large.commands / (10 * size),
    };
  }
  return { unit, round, warmUp: ({ team, scale }) => runAt(team, sizeAt(scale)) };
}
