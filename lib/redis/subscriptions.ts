import type { Redis } from 'ioredis';
import { runBlank } from '../core/base/blank-context.js';
import type { Wake } from '../core/contract/claim.js';
import type { Backoffs } from './backoff.js';
import type { Connection } from './connection.js';
import type { Failure } from './failures.js';
import { slotOf } from './keys.js';
import { Pool } from './pool.js';
import type { Publishing } from './script.js';
import type { Topology } from './topology.js';

/** What goes before `subscribe` and `unsubscribe`. Sharded channels have commands of their own, which start with s. */
const COMMAND_PREFIXES: Record<Publishing, readonly string[]> = { plain: [''], sharded: ['s'], both: ['', 's'] };

type State =
  | { readonly is: 'off' }
  | { readonly is: 'subscribing' | 'live'; readonly master: string; readonly connection: Connection }
  | { readonly is: 'backing off'; readonly cancel: () => void };

class Subscription {
  readonly listeners = new Set<Wake>();
  state: State = { is: 'off' };

  constructor(
    readonly channel: string,
    readonly slot: number,
  ) {}

  get master(): string | undefined {
    return 'master' in this.state ? this.state.master : undefined;
  }

  wake(...event: Parameters<Wake>): void {
    for (const listener of [...this.listeners]) listener(...event);
  }
}

/** Listens for releases, each on its key's master. Nothing here can fail a caller: waiters also poll. */
export class Subscriptions {
  /** The server refused the latest subscription. */
  isRefused = false;
  private readonly channels = new Map<string, Subscription>();
  private readonly pool: Pool;
  private closed = false;

  constructor(
    private readonly topology: Topology,
    private readonly backoffs: Backoffs,
    private readonly publishing: Publishing,
    timeout: number,
  ) {
    this.pool = new Pool(topology, backoffs, timeout, {
      purpose: 'messages',
      onOpen: (redis) => this.listenTo(redis),
      onEnd: (master) => this.lose(master),
    });
  }

  watch(channel: string, wake: Wake): () => void {
    const subscription = this.channels.get(channel) ?? this.add(channel);
    const { listeners } = subscription;
    listeners.add(wake);
    if (subscription.state.is === 'live') void Promise.resolve().then(() => listeners.has(wake) && wake('subscribed'));
    return () => {
      if (!listeners.delete(wake) || listeners.size > 0) return;
      this.channels.delete(channel);
      this.stop(subscription);
    };
  }

  /** Follows channels whose slot has moved to another master. */
  realign(): void {
    for (const subscription of this.channels.values()) {
      const { master, slot } = subscription;
      if (master !== undefined && master !== this.topology.masterOf(slot)) void this.subscribe(subscription);
    }
  }

  close(): void {
    this.closed = true;
    this.pool.close();
    for (const subscription of this.channels.values()) this.stop(subscription);
  }

  private add(channel: string): Subscription {
    const subscription = new Subscription(channel, this.topology.isCluster ? slotOf(channel) : 0);
    this.channels.set(channel, subscription);
    // It goes on to wake listeners other than the first.
    void runBlank(() => this.subscribe(subscription));
    return subscription;
  }

  private async subscribe(subscription: Subscription): Promise<void> {
    this.stop(subscription);
    if (this.closed) return;
    const master = this.topology.masterOf(subscription.slot);
    if (master === undefined) return this.retryLater(subscription);
    const connection = this.pool.to(master);
    const subscribing = (subscription.state = { is: 'subscribing', master, connection });
    const results = await this.send('subscribe', connection, subscription.channel);
    if (subscription.state !== subscribing) return;
    const kinds = results.map((result) => result.status === 'rejected' && (result.reason as Failure).kind);
    const isAnswered = kinds.every((kind) => !kind || kind === 'refused' || kind === 'unknown');
    if (isAnswered) this.isRefused = !kinds.includes(false);
    // One kind of channel may be all that a server has. If it refuses both for good, its waiters are left to poll.
    if (!isAnswered || (this.isRefused && kinds.includes('unknown'))) return this.retryLater(subscription);
    subscription.state = { is: 'live', master, connection };
    this.backoffs.of(master).succeeded('subscription');
    subscription.wake('subscribed');
  }

  private retryLater(subscription: Subscription): void {
    this.stop(subscription);
    const retry = () => {
      this.topology.refresh().catch(() => undefined);
      void this.subscribe(subscription);
    };
    const cancel = this.backoffs.whenReachable({ kind: 'subscription', slot: subscription.slot, retry });
    subscription.state = { is: 'backing off', cancel };
  }

  private stop(subscription: Subscription): void {
    const { state, channel } = subscription;
    subscription.state = { is: 'off' };
    if (state.is === 'backing off') state.cancel();
    else if (state.is !== 'off' && !state.connection.failure) void this.send('unsubscribe', state.connection, channel);
  }

  private send(
    verb: 'subscribe' | 'unsubscribe',
    connection: Connection,
    channel: string,
  ): Promise<PromiseSettledResult<unknown>[]> {
    const request = (prefix: string) => connection.request((redis) => redis.call(prefix + verb, channel));
    return Promise.allSettled(COMMAND_PREFIXES[this.publishing].map(request));
  }

  private listenTo(redis: Redis): void {
    const deliver = (channel: string, text: string) => this.channels.get(channel)?.wake('message', text);
    redis.on('message', deliver).on('smessage', deliver);
  }

  private lose(master: string): void {
    for (const subscription of this.channels.values())
      if (subscription.master === master) this.retryLater(subscription);
  }
}
