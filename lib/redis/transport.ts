import { randomBytes } from 'node:crypto';
import type { Redis } from 'ioredis';
import type { Log } from '../core/base/log.js';
import { quote } from '../core/base/text.js';
import { WaitGroup } from '../core/base/wait-group.js';
import type { Wake } from '../core/contract/claim.js';
import { ConfigError, RedissonError } from '../core/contract/errors.js';
import { nextHolderId } from '../core/contract/holder-id.js';
import { Backoffs } from './backoff.js';
import { Batcher, type BatcherSettings } from './batcher.js';
import { Call } from './call.js';
import type { Connection } from './connection.js';
import { Failure } from './failures.js';
import { mastersOf, ping, type PingDepth, pingKeyOf } from './health.js';
import { markerKey, sharesSlotWithHelpers, slotOf, tagOf } from './keys.js';
import { RedisKey, type Transport } from './redis-key.js';
import { Routes, type RouteSettings } from './routes.js';
import type { Operation } from './script.js';
import { evictionPolicyOf } from './server.js';
import { openTopology, type ServerSettings } from './servers.js';
import { Subscriptions } from './subscriptions.js';
import type { Topology } from './topology.js';

/** Bounds the memory that a long outage can take. */
const MOST_LASTING_CALLS = 100_000;

export interface TransportSettings extends BatcherSettings, RouteSettings, ServerSettings {
  readonly waitForStringLocks: boolean;
}

/** A client's way to its Redis, whatever the topology. */
export class RedisTransport implements Transport {
  readonly markerLifetime: number;
  readonly clientId = randomBytes(9).toString('base64url');
  readonly counterWrites = new WaitGroup();
  // Really private: these lead to the credentials, and anyone may log a lock object.
  readonly #settings: TransportSettings;
  readonly #topology: Topology;
  readonly #routes: Routes;
  readonly #backoffs: Backoffs;
  readonly #batcher: Batcher;
  readonly #subscriptions: Subscriptions;
  /** The calls that `counterWrites` counts. */
  readonly #awaited = new Set<Call>();
  private lastingCalls = 0;
  private warnedOfEviction = false;

  constructor(
    settings: TransportSettings,
    private readonly log: Log,
  ) {
    const { responseTimeout, outageTimeout } = settings;
    this.#settings = settings;
    this.markerLifetime = Math.ceil(outageTimeout) + 4 * responseTimeout + 5000;
    const topology = (this.#topology = openTopology(settings, log, () => {
      this.#backoffs.realign();
      this.#subscriptions.realign();
    }));
    const backoffs = (this.#backoffs = new Backoffs(topology, settings.unref));
    const onOpen = (redis: Redis) => void this.checkEviction(redis);
    this.#routes = new Routes(topology, backoffs, settings, log, onOpen);
    this.#batcher = new Batcher(topology, backoffs, this.#routes, settings);
    this.#subscriptions = new Subscriptions(topology, backoffs, settings.publishing, responseTimeout);
  }

  get waitsForStringLocks(): boolean {
    return this.#settings.waitForStringLocks;
  }

  get canListen(): boolean {
    return !this.#subscriptions.isRefused;
  }

  /** False on a cluster for a name whose helper keys would not share its slot. */
  isUsableName(name: string): boolean {
    return !this.#topology.isCluster || sharesSlotWithHelpers(this.#settings.keyPrefix + name);
  }

  keyOf(name: string): RedisKey {
    const key = this.#settings.keyPrefix + name;
    if (!this.isUsableName(name)) {
      const message = `On a cluster, ${quote(key)} and its helper keys would be in different slots. Use no braces, or one non-empty {hash tag}.`;
      throw new ConfigError(message, { lockName: name });
    }
    return new RedisKey(this, name, key);
  }

  call(operation: Operation, lockName: string, keys: readonly string[], args: readonly (string | number)[] = []): Call {
    if (operation.once) {
      keys = [...keys, markerKey(tagOf(keys[0]), nextHolderId())];
      args = [...args, this.markerLifetime];
    }
    const call = new Call(operation, lockName, keys, args, this.slotOf(keys[0]));
    if (operation.once) this.awaitAtShutdown(call);
    this.#batcher.submit(call);
    return call;
  }

  persist(call: Call): Promise<void> {
    if (this.lastingCalls++ < MOST_LASTING_CALLS) call.persistence = 'lasting';
    this.stopAwaiting(call);
    const end = () => void this.lastingCalls--;
    return call.reply.then(end, end);
  }

  watch(channel: string, wake: Wake): () => void {
    return this.#subscriptions.watch(channel, wake);
  }

  whenReachable(key: string, retry: () => void): () => void {
    const name = key.slice(this.#settings.keyPrefix.length);
    return this.#backoffs.whenReachable({ kind: 'wait', slot: this.slotOf(key), name, retry });
  }

  /** Tells apart the servers that can fail separately: a cluster's masters. */
  serverOf(key: string): string {
    return (this.#topology.isCluster && this.#topology.masterOf(slotOf(key))) || '';
  }

  confirm({ confirmation, lockName }: Call): Promise<boolean> | undefined {
    return confirmation?.then((outcome) => {
      if (outcome instanceof Failure) throw outcome.toError(this.#settings.address, lockName);
      return outcome;
    });
  }

  /** Runs `task` on every master at once. */
  async onMasters<T>(task: (connection: Connection, master: string) => Promise<T>): Promise<T[]> {
    try {
      await this.#topology.refresh();
      const masters = [...mastersOf(this.#topology)];
      if (!masters.every((master) => master !== undefined))
        throw new Failure('transient', 'CLUSTERDOWN some slots have no master');
      const connections = masters.map((master) => this.#routes.commands.pool.to(master));
      await Promise.all(connections.map(({ opened }) => opened));
      return await Promise.all(connections.map((connection, i) => task(connection, masters[i])));
    } catch (error) {
      throw error instanceof RedissonError ? error : Failure.of(error, 'unreachable').toError(this.#settings.address);
    }
  }

  /** Start-up asks only for `scripts`, so that an app can start while Redis is full or short of replicas. */
  async ping(depth: PingDepth = 'scripts'): Promise<void> {
    await this.onMasters((connection, master) =>
      ping(connection, pingKeyOf(master, this.#topology, this.#settings.keyPrefix), depth),
    );
  }

  close(): void {
    this.#batcher.close();
    this.#subscriptions.close();
    for (const pool of this.#routes.pools) pool.close();
    this.#topology.close();
  }

  private slotOf(key: string): number {
    return this.#topology.isCluster ? slotOf(key) : 0;
  }

  private awaitAtShutdown(call: Call): void {
    const stop = () => this.stopAwaiting(call);
    this.#awaited.add(call);
    this.counterWrites.begin();
    call.reply.then(stop, stop);
  }

  private stopAwaiting(call: Call): void {
    if (this.#awaited.delete(call)) this.counterWrites.end();
  }

  private async checkEviction(redis: Redis): Promise<void> {
    const policy = this.warnedOfEviction ? undefined : await evictionPolicyOf(redis).catch(() => undefined);
    if (!policy || policy === 'noeviction' || this.warnedOfEviction) return;
    this.warnedOfEviction = true;
    this.log.warn(
      `Redis at ${this.#settings.address} has maxmemory-policy ${quote(policy)}, so it can evict a held lock when memory is full. ` +
        'Use noeviction, or keep locks in another Redis.',
    );
  }
}
