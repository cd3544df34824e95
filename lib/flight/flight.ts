import { runBlank } from '../core/base/blank-context.js';
import { runDetached } from '../core/base/context.js';
import { messageOf, quote } from '../core/base/text.js';
import { Busy } from '../core/contract/busy.js';
import type { Outcome } from '../core/contract/claim.js';
import { RedisUnavailableError } from '../core/contract/errors.js';
import { tracing } from '../core/contract/events.js';
import { currentLock } from '../core/reentry/current.js';
import type { Coordinator } from '../core/session/coordinator.js';
import type { LockRef } from '../core/session/lock-ref.js';
import { type Caller, LOAD } from './caller.js';
import type { Copies, Copy } from './copies.js';
import { LastingPlace } from './lasting-place.js';
import { Load } from './load.js';
import type { Loaded } from './result.js';
import type { Attempt, FlightSource, StoredResult } from './source.js';
import { type Waiter, Waiters } from './waiters.js';

/** After a failed refresh, the next is due in this share of `staleFor`, but no sooner than `SHORTEST_PAUSE`. */
const PAUSE_SHARE = 1 / 10;
const SHORTEST_PAUSE = 1000;

let bids = 0;

/**
 * One client's callers who found no fresh result for a name. One of them at a time bids for the lock through the core,
 * and what it finds or loads is handed to the others here.
 *
 * No caller may get a result or a failure from before a `forget` that it has seen resolve. So each goes only to a round
 * that closed before its load began, or before a request whose answer shows that no `forget` had come. The rest wait on.
 */
export class Flight {
  private readonly ref: LockRef;
  private readonly waiters: Waiters;
  /** The load in this process that the waiters are waiting for, if they are waiting for one. */
  private awaited: Load | undefined;
  private isBidding = false;
  private isBiddingToRefresh = false;
  /** Calls and refreshes that have not ended. */
  private users = 0;

  constructor(
    private readonly coordinator: Coordinator,
    private readonly name: string,
    private readonly source: FlightSource,
    private readonly copies: Copies,
    private readonly onIdle: () => void,
  ) {
    this.ref = this.newBid();
    this.waiters = new Waiters(coordinator, this.ref);
  }

  /** A load that has lost its lock does not count, since it may hang for ever. */
  get isLoading(): boolean {
    return this.awaited?.isLost === false;
  }

  /** Waits for a result, or loads it. `undefined` if Redis is out of reach and the caller can do without it. */
  async join(caller: Caller): Promise<Copy | Busy | undefined> {
    this.users++;
    try {
      for (;;) {
        const waiter = this.waiters.add(caller);
        if (!this.isBidding) void runBlank(() => this.keepBidding());
        const ending = await waiter.ending;
        if (ending === undefined || ending instanceof Busy) return ending;
        if ('claim' in ending) {
          caller.hasLoaded = true;
          return await this.run(new Load(caller, ending, this.ref, caller.request));
        }
        const copy = await this.copies.make(ending, caller);
        if (copy) return copy;
      }
    } finally {
      this.leave();
    }
  }

  /** Loads again, unless somebody else is doing so or has. Gives the new result if the caller has waited for one. */
  async refresh(caller: Caller, { id }: StoredResult): Promise<Copy | undefined> {
    if (this.isBiddingToRefresh) return undefined;
    const { options, since, scope } = caller.request;
    // A load may rely on its caller's locks, which last only while the caller waits.
    const [heldByHand] = scope?.owner?.holds() ?? [];
    const isInline = caller.options.refresh === 'inline' || (currentLock() ?? heldByHand) !== undefined;
    const once = { ...options, waitTime: 0 };
    const request = { options: once, since, deadline: since, scope: isInline ? scope : undefined, manual: false };
    tracing.traces?.note(request);
    const ref = this.newBid(() => ({ query: { to: 'refresh', id } }));
    const bid = async () => this.coordinator.enqueue(ref, request).outcome;

    this.users++;
    this.isBiddingToRefresh = true;
    // In an outage or a shutdown it is left to a later call.
    const grant = await bid().catch(() => undefined);
    // From here the lock keeps other refreshes out, and unlike a load that hangs it comes to an end.
    this.isBiddingToRefresh = false;
    if (!grant || grant instanceof Busy) return void this.leave();

    caller.hasLoaded = isInline;
    grant.claim.pause = Math.ceil(Math.max((caller.options.staleFor ?? 0) * PAUSE_SHARE, SHORTEST_PAUSE));
    const load = new Load(caller, grant, ref, request, !isInline);
    const refreshing = (isInline ? this.run(load) : runDetached(() => this.run(load)))
      .catch((error: unknown) => {
        const problem = quote(messageOf(error));
        this.coordinator.log.warn(
          `Could not refresh ${quote(this.name)}, so its stale result is still served: ${problem}`,
        );
        return undefined;
      })
      .finally(() => this.leave());
    const copy = isInline ? await refreshing : undefined;
    return load.isMisnamed ? undefined : copy;
  }

  /** Goes on during a load of this process too, since a `forget` anywhere can free the lock for another. */
  private async keepBidding(): Promise<void> {
    const newPlace = this.source.newPlace?.bind(this.source);
    const place = newPlace && new LastingPlace(newPlace);
    this.isBidding = true;
    // The newest is likely to stay longest, so that a crowd whose waits run out one by one does not ask once for each.
    for (let waiter = this.waiters.newest; waiter; waiter = this.waiters.newest) {
      try {
        const bid = this.coordinator.enqueue(
          this.newBid(() => this.nextAttempt(), place),
          waiter.request,
        );
        waiter.bid = bid;
        const outcome = await bid.outcome;
        waiter.bid = undefined;
        waiter.resolve(outcome);
      } catch (error) {
        waiter.bid = undefined;
        waiter.reject(error);
      }
    }
    this.isBidding = false;
    const leaving = place?.end();
    if (leaving) this.coordinator.work.track(leaving);
  }

  /** Each bid has a queue of its own, where it never waits behind this flight's load. */
  private newBid(nextAttempt = () => this.nextAttempt(), place?: LastingPlace) {
    const { coordinator, name } = this;
    const source = {
      newPlace: place?.passTo.bind(place),
      newClaim: () => this.source.newClaim(nextAttempt, place?.inner),
    };
    return { coordinator, name, ...LOAD, variant: String(bids++), source };
  }

  private nextAttempt(): Attempt {
    const { waiters } = this;
    const round = waiters.closeRound();
    const sentAt = this.coordinator.clock.now();
    // The oldest has looked least recently, so a result that it has passed over is no use to the others.
    const unusable = round.at(0)?.caller.unusable ?? '';
    const onAnswer = (outcome: Outcome, result?: StoredResult) => {
      if (outcome.is === 'outage') return this.onOutage(outcome.error, sentAt);
      if (outcome.is === 'handed-back') return this.onOutage(unconfirmedError(this.name), sentAt);
      const holder = outcome.is === 'refused' ? outcome.holder : undefined;
      if (result) hand(result, round);
      const turn = outcome.is === 'not-our-turn' ? waiters.anothersTurn : undefined;
      if (holder || turn) {
        if (holder !== this.awaited?.claim.id) this.awaited = undefined;
        for (const { caller } of round) caller.unusable ??= unusable;
      }
      waiters.noteObstacle(holder ? new Busy(this.name, holder) : turn);
    };
    return { query: { to: 'load', unusable }, onAnswer };
  }

  /** A load that is running here serves those who can do without Redis. With none, they go and start one. */
  private onOutage(error: RedisUnavailableError, sentAt: number): void {
    for (const { caller } of this.waiters.closeRound()) if (caller.canDoWithoutRedis) caller.outage = error;
    if (!this.isLoading) for (const waiter of this.stranded()) waiter.resolve(undefined);
    this.waiters.noteObstacle(error, sentAt);
  }

  private async run(load: Load): Promise<Copy> {
    this.awaited = load;
    const early = this.waiters.closeRound();
    let loaded: Loaded;
    try {
      loaded = await load.run();
    } catch (error) {
      // Before the release, which would have one of them load.
      if (this.awaited === load && !load.failsAlone) await this.shareFailure(error, load, early);
      await this.discard(load);
      throw error;
    }
    if (load.isMisnamed) return this.discard(load).then(() => loaded.copy);
    const late = this.waiters.closeRound();
    const round = (await load.store(loaded)) ? late : early;
    hand({ id: load.claim.id, state: 'usable', text: loaded.text }, round.concat(this.stopAwaiting(load)));
    return loaded.copy;
  }

  /** Ends a load that leaves nothing for the waiters. */
  private discard(load: Load): Promise<void> {
    for (const waiter of this.stopAwaiting(load)) waiter.resolve(undefined);
    return load.release();
  }

  /** A failure, such as "not found", can be as stale as a result. No answer from the store is no proof that it is not. */
  private async shareFailure(error: unknown, { claim }: Load, early: readonly Waiter[]): Promise<void> {
    for (const waiter of early) waiter.reject(error);
    const late = this.waiters.closeRound();
    if (late.length > 0 && (await claim.isCurrent().catch(() => false)))
      for (const waiter of late) waiter.reject(error);
  }

  /** Gives those who stayed through an outage only because of this load. */
  private stopAwaiting(load: Load): Waiter[] {
    if (this.awaited !== load) return [];
    this.awaited = undefined;
    return this.stranded();
  }

  /** Those who have met an outage and can do without Redis. The promise of `forget` does not cover them. */
  private stranded(): Waiter[] {
    return this.waiters.closeRound().filter(({ caller }) => caller.outage);
  }

  private leave(): void {
    if (--this.users === 0) this.onIdle();
  }
}

function hand(result: StoredResult, round: readonly Waiter[]): void {
  for (const waiter of round) if (waiter.caller.accepts(result)) waiter.resolve(result);
}

function unconfirmedError(lockName: string): RedisUnavailableError {
  const message = `${quote(lockName)} was granted and handed back: no replica confirmed it. Check replication.`;
  return new RedisUnavailableError(message, { lockName });
}
