import { Cluster, type ClusterNode, type ClusterOptions, type Redis } from 'ioredis';
import { runBlank } from '../core/base/blank-context.js';
import { probeUndeclaredKeys } from './capabilities.js';
import { authenticate, type Credentials } from './credentials.js';
import { type Dialled, type Dialler, ONE_SOCKET, type Purpose } from './dial.js';
import { Failure } from './failures.js';
import { probeKey } from './keys.js';
import { isHostName, namedTls } from './tls.js';
import { type Endpoint, keyOn, mapped, type Topology } from './topology.js';
import { unref } from './unref.js';

type SlotRange = [first: number, last: number, ...servers: [host?: string][]];

/**
 * ioredis's Cluster client keeps the slot map and follows a migration's redirects. Other requests go straight to
 * each master, because `WAIT` and sharded channels need a connection of their own to one particular node.
 */
export class ClusterTopology implements Topology {
  readonly isCluster = true;
  private cluster: Cluster | undefined;
  private refreshing: Promise<void> | undefined;
  /** The latest ones, if they rotate. */
  private credentials: Credentials | undefined;
  /** The host that gave the latest slot map. */
  private dialledHost: string | undefined;
  private closed = false;

  constructor(
    private readonly nodes: readonly ClusterNode[],
    private readonly options: ClusterOptions,
    private readonly dialler: Dialler,
    private readonly onRefresh: () => void,
  ) {}

  masterOf(slot: number): string | undefined {
    return this.cluster?.slots[slot]?.[0];
  }

  async connect(master: string, purpose: Purpose, signal: AbortSignal): Promise<Dialled> {
    const node = this.cluster?.nodes().find(({ options }) => `${options.host}:${options.port}` === master);
    if (!node) throw new Failure('unreachable', `${master} has left the cluster`);
    const dialled = await this.dialler.dial(node.options, purpose, signal);
    const key = keyOn(master, this, (i) => probeKey(`{${i}}`, this.dialler.settings.keyPrefix));
    // Not awaited: until it is answered, every key is declared.
    if (purpose === 'scripts' && key) void probeUndeclaredKeys(dialled.redis, dialled.capabilities, key);
    return dialled;
  }

  refresh(): Promise<void> {
    return (this.refreshing ??= this.withCredentials(() => this.loadSlots()).finally(
      () => (this.refreshing = undefined),
    ));
  }

  /** Runs a script whose keys are part-way to another master. */
  follow([source, ...args]: string[]): Promise<unknown> {
    const db = this.options.redisOptions?.db;
    // ioredis carries on in database 0 if that master has no such database.
    const select = db ? `redis.call('select', ${db}) ` : '';
    return this.withCredentials(async () => {
      try {
        if (this.cluster?.status !== 'ready') throw new Failure('unreachable', 'the slot map is being reloaded');
        return await this.cluster.call('eval', [select + source, ...args]);
      } catch (error) {
        const failure = Failure.of(error, 'dropped');
        throw /Too many Cluster redirections/.test(failure.message)
          ? new Failure('transient', failure.message)
          : failure;
      }
    });
  }

  close(): void {
    this.closed = true;
    this.dialler.close();
    this.cluster?.disconnect();
  }

  /** For a task in which the Cluster client may open connections of its own. */
  private withCredentials<T>(task: () => Promise<T>): Promise<T> {
    const rotating = this.closed ? undefined : this.dialler.credentials;
    if (!rotating) return runBlank(task);
    const run = (credentials: Credentials) => {
      this.credentials = credentials;
      for (const node of this.cluster?.nodes() ?? []) this.giveCredentials(node);
      return task();
    };
    return runBlank(() => rotating.use(run));
  }

  private async loadSlots(): Promise<void> {
    const isFirst = !this.cluster;
    if (this.closed) throw new Failure('unreachable', 'the client has shut down');
    const known = this.cluster?.status === 'ready' ? this.cluster : undefined;
    const cluster = known ?? this.replaceCluster();
    try {
      await new Promise<void>((resolve, reject) => {
        if (known) {
          known.refreshSlotsCache((error) => (error ? reject(error) : resolve()));
        } else {
          cluster.on('error', reject);
          cluster.connect().then(resolve, reject);
        }
      });
    } catch (error) {
      // Every node it knows has failed it, so the next try starts from the configured ones.
      cluster.disconnect();
      const failure = Failure.of(error, 'unreachable');
      if (!/^(timeout|Command timed out)$/.test(failure.message)) throw failure.beforeSending();
      // An app that is starting may block the event loop, and ioredis then gives up without reading the answer.
      if (isFirst) return this.loadSlots();
      throw new Failure('unreachable', `no answer to CLUSTER SLOTS within ${this.dialler.timeout} ms`);
    }
    this.onRefresh();
  }

  private replaceCluster(): Cluster {
    this.cluster?.disconnect();
    this.cluster = new Cluster([...this.nodes], {
      ...this.options,
      natMap: (announced) => this.locate(announced),
      lazyConnect: true,
      enableReadyCheck: false,
      enableAutoPipelining: false,
      shardedSubscribers: false,
      scaleReads: 'master',
      clusterRetryStrategy: () => null,
      slotsRefreshTimeout: this.dialler.timeout,
      maxRedirections: 3,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      retryDelayOnTryAgain: 0,
      redisOptions: { ...this.options.redisOptions, ...ONE_SOCKET, commandTimeout: this.dialler.timeout },
    });
    return this.cluster.on('+node', (node: Redis) => this.prepare(node));
  }

  /** A redirect names only a port if the cluster announces no hosts. */
  private locate(announced: string): Endpoint | null {
    const { natMap } = this.options;
    if (!announced.startsWith(':')) return mapped(natMap, announced);
    const host = this.dialledHost ?? '';
    return mapped(natMap, host + announced) ?? { host, port: Number(announced.slice(1)) };
  }

  /**
   * A node that announces no host is at the one that was dialled, but ioredis leaves it out. It reads the slot map on
   * a copy of a node's connection, so the hosts are filled in there.
   */
  private fillInHosts(node: Redis): void {
    const duplicate = node.duplicate.bind(node) as (options: object) => Redis;
    const readSlots = (copy: Redis) => (subcommand: string, done: (error: unknown, ranges?: SlotRange[]) => void) =>
      copy.call('cluster', subcommand, (error, reply) => {
        const ranges = reply as SlotRange[] | undefined;
        if (ranges) this.dialledHost = node.options.host;
        for (const [, , ...servers] of ranges ?? []) for (const server of servers) server[0] ||= this.dialledHost;
        done(error, ranges);
      });
    node.duplicate = ((options: object) => {
      const copy = duplicate(options);
      return Object.assign(copy, { cluster: readSlots(copy) });
    }) as Redis['duplicate'];
  }

  /** A node's options are read when it connects, and copied for every other connection to it. */
  private prepare(node: Redis): void {
    node.options.tls = namedTls(node.options, this.nodes.map(hostOf).filter(isHostName));
    this.giveCredentials(node);
    this.fillInHosts(node);
    if (this.dialler.settings.unref) unref(node);
    node.once('ready', () => {
      if (this.credentials)
        this.dialler.credentials?.keepFresh(node, this.credentials, (next) => authenticate(node, next));
    });
  }

  private giveCredentials({ options }: Redis): void {
    if (!this.credentials) return;
    options.username = this.credentials.username;
    options.password = this.credentials.password;
  }
}

function hostOf(node: ClusterNode): string | undefined {
  if (typeof node !== 'string') return typeof node === 'number' ? undefined : node.host;
  return URL.parse(node.includes('://') ? node : `redis://${node}`)?.hostname.replace(/^\[|\]$/g, '');
}
