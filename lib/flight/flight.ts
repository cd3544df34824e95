import { handleOf } from '../core/acquire.js';
import { Busy } from '../core/contract/busy.js';
import type { Grant } from '../core/leasing/lease.js';
import type { Coordinator } from '../core/session/coordinator.js';
import type { LockRef } from '../core/session/lock-ref.js';
import type { QueuedWaiter } from '../core/waiting/queued-waiter.js';
import type { Caller, Copy } from './caller.js';
import type { Bidder, FlightSource, LoadClaim, LoadEnding, Query, StoredResult } from './source.js';

/** To the core a load is a plain lock, among names of its own. */
export const LOAD = { kind: 'plain', namespace: { title: 'flight', mark: { singleFlight: true } } } as const;

/** After a failed refresh, the next is due in this share of `staleFor`, but no sooner than `SHORTEST_PAUSE`. */
const PAUSE_SHARE = 1 / 10;
const SHORTEST_PAUSE = 1000;

/** Ends a wait from outside the wait queue: with a copy, or with none for a caller that goes on without Redis. */
class Dismissal {
  constructor(readonly copy: Copy | undefined) {}
}

interface Place {
  readonly caller: Caller;
  /** Counts up in the order of arrival. */
  readonly number: number;
  readonly waiter: QueuedWaiter<LoadClaim>;
}

interface LoadRef extends LockRef {
  readonly source: { newClaim(): LoadClaim };
}

/**
 * One client's callers who found no result for a name. They wait in the core's queue, where only the first asks the
 * store, and what that one finds or loads is handed to the others here.
 *
 * No caller may get a result from before a `forget` that it has seen resolve. So a result goes only to those who had
 * arrived by a moment at which it was still good: before its load began, or before a request that the store answered
 * by giving or accepting it. The rest stay in the queue and ask again.
 */
export class Flight {
  private readonly waiting = new Map<Caller, Place>();
  private arrivals = 0;
  /** Calls and refreshes that have not ended. */
  private users = 0;
  /** The load in this process that the queue is waiting for, if it is waiting for one. */
  private awaitedLoad: Grant<LoadClaim> | undefined;
  private isAskingToRefresh = false;

  constructor(
    private readonly coordinator: Coordinator,
    private readonly name: string,
    private readonly source: FlightSource,
    /** Keeps its wait queue apart from that of another flight of the name. */
    private readonly variant: string,
    private readonly onIdle: () => void,
  ) {}

  /** A load that has lost its lock does not count, since it may hang for ever. */
  get isLoading(): boolean {
    return this.awaitedLoad !== undefined && !this.awaitedLoad.lease?.loss;
  }

  /** Waits for a result, or loads it. `undefined` if Redis is out of reach and the caller can do without it. */
  async join(caller: Caller): Promise<Copy | Busy | undefined> {
    const number = ++this.arrivals;
    const ref = this.refFor(caller, this.variant, () => ({
      to: 'load',
      since: caller.since,
      unusable: caller.unusable,
    }));
    this.users++;
    try {
      const waiter = this.coordinator.enqueue(ref, caller.request);
      this.waiting.set(caller, { caller, number, waiter });
      const grant = await waiter.outcome;
      if (grant instanceof Busy) return grant;
      caller.hasLoaded = true;
      return await this.load(caller, ref, grant);
    } catch (error) {
      if (error instanceof Dismissal) return error.copy;
      throw error;
    } finally {
      this.waiting.delete(caller);
      this.leave();
    }
  }

  /** Loads again, unless somebody else is doing so or has. Rejects only with the load's own failure. */
  async refresh(caller: Caller, { id }: StoredResult): Promise<void> {
    if (this.isAskingToRefresh) return;
    const ref = this.refFor(caller, 'refresh', () => ({ to: 'refresh', id }));
    const pause = Math.ceil(Math.max((caller.options.staleFor ?? 0) * PAUSE_SHARE, SHORTEST_PAUSE));
    const ask = async () => this.coordinator.enqueue(ref, caller.request).outcome;
    this.isAskingToRefresh = true;
    this.users++;
    try {
      // In an outage or a shutdown it is left to a later call.
      const grant = await ask().catch(() => undefined);
      // From here the lock keeps other refreshes out, and unlike a load that hangs it comes to an end.
      this.isAskingToRefresh = false;
      if (grant && !(grant instanceof Busy)) await this.load(caller, ref, grant, { is: 'pause', ms: pause });
    } finally {
      this.leave();
    }
  }

  private async load(caller: Caller, ref: LoadRef, grant: Grant<LoadClaim>, onFailure?: LoadEnding): Promise<Copy> {
    const { claim } = grant;
    const handle = handleOf(grant, ref, caller.request);
    const arrivedBeforeLoad = this.arrivals;
    const context = {
      get signal() {
        return handle.signal;
      },
    };
    this.awaitedLoad = grant;
    // The queue goes on listening, since a `forget` in any process can free the lock for another load.
    grant.queue.vacate(grant);

    let loaded;
    try {
      loaded = await handle.run(() => caller.load(context));
    } catch (error) {
      // Before the release, which would have the next of them load.
      await this.shareFailure(error, grant, arrivedBeforeLoad);
      claim.ending = onFailure;
      await handle.end();
      throw error;
    }

    const { text, copy } = loaded;
    const { ttl, staleFor = 0 } = caller.options;
    const arrivedBeforeStore = this.arrivals;
    const result: StoredResult = { id: claim.id, state: 'usable', storedAt: 0, text };
    if (!handle.holds[0].lease.check())
      claim.ending = { is: 'result', text, ttl: Math.ceil(ttl), staleFor: Math.ceil(staleFor) };
    await handle.end();
    const wasAwaited = this.stopAwaiting(claim);
    this.hand(result, ({ number, caller: other }) => {
      if (number <= (claim.isStored ? arrivedBeforeStore : arrivedBeforeLoad)) return true;
      return wasAwaited && other.hasSeenOutage && other.canDoWithoutRedis;
    });
    return copy;
  }

  /** A failure, such as "not found", can be as stale as a result. So the store is asked whether a `forget` came. */
  private async shareFailure(error: unknown, grant: Grant<LoadClaim>, arrivedBeforeLoad: number): Promise<void> {
    const { claim, lease } = grant;
    const arrivedBeforeCheck = this.arrivals;
    if (arrivedBeforeCheck > arrivedBeforeLoad) await lease?.verify();
    if (!this.stopAwaiting(claim)) return;
    const last = claim.isOvertaken ? arrivedBeforeLoad : arrivedBeforeCheck;
    for (const { number, waiter } of this.places()) if (number <= last) waiter.reject(error);
  }

  private refFor(caller: Caller, variant: string, query: () => Query): LoadRef {
    const { coordinator, name } = this;
    let arrivedBeforeAttempt = 0;
    const bidder: Bidder = {
      nextQuery: () => {
        arrivedBeforeAttempt = this.arrivals;
        return query();
      },
      onResult: (result) => {
        this.hand(result, ({ number }) => number <= arrivedBeforeAttempt);
        return this.waiting.get(caller)?.waiter.settled ?? true;
      },
      onOtherLoad: (id, time) => {
        if (id !== this.awaitedLoad?.claim.id) this.awaitedLoad = undefined;
        for (const place of this.waiting.values())
          if (place.number <= arrivedBeforeAttempt) place.caller.noteMiss(time);
      },
      onOutage: () => this.onOutage(),
    };
    return { coordinator, name, ...LOAD, variant, source: { newClaim: () => this.source.newClaim(bidder) } };
  }

  private hand(result: StoredResult, mayHave: (place: Place) => boolean): void {
    for (const place of this.places()) {
      const copy = mayHave(place) && place.caller.copyOf(result);
      if (copy) place.waiter.reject(new Dismissal(copy));
    }
  }

  /** A load that is running here serves those who can do without Redis. With none, they go and start one. */
  private onOutage(): void {
    for (const { caller, waiter } of this.places()) {
      caller.hasSeenOutage = true;
      if (caller.canDoWithoutRedis && !this.isLoading) waiter.reject(new Dismissal(undefined));
    }
  }

  /** Newest first, so that the queue does not ask on behalf of one who is about to leave it. */
  private places(): Place[] {
    return [...this.waiting.values()].filter(({ waiter }) => !waiter.settled).reverse();
  }

  /** Answers whether the queue was waiting for this load. */
  private stopAwaiting({ id }: LoadClaim): boolean {
    const wasAwaited = this.awaitedLoad?.claim.id === id;
    if (wasAwaited) this.awaitedLoad = undefined;
    return wasAwaited;
  }

  private leave(): void {
    if (--this.users === 0) this.onIdle();
  }
}
