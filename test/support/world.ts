import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Logger } from '@nestjs/common';
import { Engine } from '../../lib/client/engine.js';
import { settingsOf } from '../../lib/config/settings.js';
import { LockService, Redisson, RedissonClient } from '../../lib/index.js';
import { MemoryServer } from '../../lib/testing/memory-server.js';
import { MemoryStore } from '../../lib/testing/memory-store.js';
import { killChild, spawnChild } from '../../scripts/redis-server.mjs';
import { FaultProxy } from './proxy.mjs';
import { until } from './wait.mjs';

export const warnings = [];
/** Each with its stack. */
export const errors = [];

const ignore = () => undefined;
export const recorder = {
  log: ignore,
  error: (...parts) => errors.push(parts.join('\n')),
  warn: (message) => warnings.push(message),
};
Logger.overrideLogger(recorder);

/** Reads every field, so that one that is renamed or dropped fails the test rather than passing it. */
function stateOf(client) {
  const state = client.engine.coordinator.view();
  expect(state).toMatchObject({ queues: expect.any(Array), leases: expect.any(Array), hasTimer: expect.any(Boolean) });
  return state;
}

const clientOn = (server, settings) =>
  new RedissonClient(new Engine(new MemoryStore(server, settings), settings, settings.keyspace));

/** The only keys that may outlast their use. */
const LASTING = /^redisson_(unlock_latch|lock_token):/;

/** One test's share of a deployment, or of memory if there is none: a name of its own, and clients to close. */
export class World {
  name = `t${randomBytes(6).toString('hex')}`;
  memory = new MemoryServer();
  clients = [];
  cleanups = [];

  constructor(public deployment) {}

  get redis() {
    return this.deployment.redis;
  }

  /** A client that stands for one process. With `proxy`, its traffic passes through that. */
  async client({ proxy = undefined, ...given } = {}, deployment = this.deployment) {
    const options = { shutdownTimeout: 0, ...given };
    const client = deployment
      ? await Redisson.create({ ...(await deployment.options(proxy)), ...options })
      : clientOn(this.memory, settingsOf(options));
    this.clients.push(client);
    return client;
  }

  async service(options = {}) {
    return new LockService(await this.client(options));
  }

  proxy() {
    const proxy = new FaultProxy();
    this.cleanups.push(() => proxy.close());
    return proxy;
  }

  /** Another process, which takes the lock or waits for it. */
  async worker({ options = {}, ...task }) {
    const argument = JSON.stringify({
      name: this.name,
      options: { ...(await this.deployment.options()), ...options },
      ...task,
    });
    const child = spawnChild(process.execPath, ['test/support/worker.mjs', argument], {
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    this.cleanups.push(() => killChild(child));
    return { held: once(child, 'message'), kill: () => killChild(child) };
  }

  /** Stops `deployment` when the test ends. */
  async own(starting) {
    const deployment = await starting;
    this.cleanups.push(() => deployment.stop());
    return deployment;
  }

  warnings() {
    return warnings.filter((line) => line.includes(this.name));
  }

  errors() {
    return errors.filter((line) => line.includes(this.name));
  }

  /** Until some client is listening for this name's release. */
  async untilWaiting(deployment = this.deployment) {
    if (deployment) await until(async () => (await deployment.channels(`*${this.name}*`)).length > 0);
    else await until(() => this.clients.flatMap((client) => stateOf(client).queues).some((queue) => queue.isListening));
  }

  /** Leaves messages as the only thing that can wake the client's waiters within `ms`. */
  async stopPolling(client, ms = 15_000) {
    client.engine.coordinator.pollInterval = Infinity;
    const isAsleep = ({ status, isListening, attemptsInFlight, asksIn }) =>
      status === 'held' || (isListening && attemptsInFlight === 0 && asksIn > ms);
    await until(() => {
      const { queues } = stateOf(client);
      return queues.length > 0 && queues.every(isAsleep);
    });
  }

  untilQueued(length) {
    const { name } = this;
    const queued = () =>
      this.deployment
        ? this.redis.llen(`redisson_lock_queue:{${name}}`)
        : this.memory.entry(name).lock.fairQueue.toArray().length;
    return until(async () => (await queued()) === length);
  }

  /** P6. `expected` matches further keys that may remain. */
  async untilNothingRemains(expected = /^$/, deployments = [this.deployment].filter(Boolean)) {
    const leftovers = async () => [
      ...(await Promise.all(deployments.map(({ keys }) => keys(`*${this.name}*`))))
        .flat()
        .filter((key) => !LASTING.test(key) && !expected.test(key)),
      ...(await Promise.all(deployments.map(({ channels }) => channels(`*${this.name}*`)))).flat(),
      ...this.clients
        .map(stateOf)
        .flatMap(({ queues, leases, hasTimer }) => [
          ...queues.map(({ name }) => `queue ${name}`),
          ...leases.map((name) => `lease ${name}`),
          ...(hasTimer ? ['timer'] : []),
        ]),
    ];
    await until(async () => (await leftovers()).length === 0, 5000).catch(ignore);
    expect(await leftovers()).toEqual([]);
  }

  async close() {
    await Promise.all(this.clients.map((client) => client.shutdown()));
    for (const cleanup of this.cleanups.reverse()) await cleanup();
  }
}

/**
 * Starts a deployment for the enclosing suite, and gives a way to declare tests on it. They run concurrently,
 * each in a world of its own. `.serial` is for those that must run alone.
 */
export function scenariosOn(start = undefined) {
  let starting;
  afterAll(async () => (await starting)?.stop());
  const declare = (it) => (title, body) =>
    it(title, async () => {
      const world = new World(await (starting ??= start?.()));
      try {
        await body(world);
      } finally {
        await world.close();
      }
    });
  return Object.assign(declare(test.concurrent), { serial: declare(test) });
}
