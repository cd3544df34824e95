import { Alarm } from '../base/clock.js';
import { LinkedList } from '../base/linked-list.js';
import { quote } from '../base/text.js';
import type { WaitGroup } from '../base/wait-group.js';
import { Busy, LONG_WAIT } from '../contract/busy.js';
import type { Claim, Outcome, Queued, Released } from '../contract/claim.js';
import { RedisUnavailableError } from '../contract/errors.js';
import { leaseToAskFor, type Sharing } from '../contract/kinds.js';
import type { LockRequest } from '../contract/request.js';
import type { CoreSettings } from '../contract/settings.js';
import type { Log } from '../base/log.js';
import { type Grant, usableUntil } from '../leasing/lease.js';
import { Listener } from './listener.js';
import { Pacing, type PacingHost } from './pacing.js';
import type { WaiterCounts } from './waiter-counts.js';
import { QueuedWaiter, type Waitable } from './queued-waiter.js';

/** What a wait queue needs of its client. */
export interface QueueHost extends PacingHost {
  readonly settings: CoreSettings;
  readonly log: Log;
  /** Shutdown waits for what is counted here. */
  readonly work: WaitGroup;
  readonly waiterCounts: WaiterCounts;
  readonly closed: boolean;
}

/** A queue's state, for tests. */
export interface QueueView {
  readonly name: string;
  readonly status: Status<Claim>['is'];
  /** The store has confirmed its subscriptions. */
  readonly isListening: boolean;
  readonly attemptsInFlight: number;
  /** Milliseconds until it asks Redis, if no message comes. */
  readonly asksIn: number;
}

/** What this client last learnt about the name. */
type Status<C extends Claim> =
  | { readonly is: 'unknown' }
  // An exclusive hold by this client. `verifyAt` is set once somebody waits behind it.
  | { readonly is: 'held-here'; readonly grant: Grant<C>; verifyAt?: number }
  | { readonly is: 'releasing'; readonly grant: Grant<C>; readonly since: number }
  // Free as far as is known, but it is not this client's turn.
  | { readonly is: 'queued' }
  // In Redis's queue a client hears only of its own turn, so it cannot vouch for the holder past `knownUntil`.
  | { readonly is: 'busy'; readonly busy: Busy; readonly knownUntil: number }
  | { readonly is: 'unreachable'; readonly error: RedisUnavailableError; readonly since: number };

const UNKNOWN = { is: 'unknown' } as const;
const QUEUED = { is: 'queued' } as const;

/** How long a contended queue outlives its last caller. One who comes straight back then need not subscribe again. */
const LINGER = 100;

/**
 * The wait loop: this client's callers for one name. While the name is busy only the head asks Redis, and the
 * others take its answer for theirs. Every event ends in `advance`, which picks the next step.
 */
export class WaitQueue<C extends Claim> {
  private readonly waiters = new LinkedList<QueuedWaiter<C>>();
  private readonly pacing: Pacing;
  private status: Status<C> = UNKNOWN;
  private alarm: Alarm | undefined;
  /** Out of time, but it is not yet known whether the name is busy or Redis is down. */
  private overdue: Set<QueuedWaiter<C>> | undefined;
  /** Callers are queueing, so a newcomer may not ask ahead of them. */
  private blocked = false;
  /** Grants since the head last asked, to callers with a backlog behind them. */
  private recentGrants = 0;
  /** Their latest attempt failed in an outage. It may have been granted, and only they can find that out. */
  private unanswered: Set<QueuedWaiter<C>> | undefined;
  /** Who was in the way when Redis last refused, and how often that has changed since the last grant. */
  private lastHolder: string | undefined;
  private timesPassedOver = 0;
  private attemptsInFlight = 0;
  private cancelRetry: (() => void) | undefined;
  private listener: Listener | undefined;
  private advancing = false;
  /** Other processes want the name too. */
  private isContended = false;
  private lingersUntil: number | undefined;
  private warned = false;

  constructor(
    private readonly host: QueueHost,
    /** Where callers find it, under `key`. */
    private readonly table: Map<unknown, unknown>,
    private readonly key: unknown,
    readonly name: string,
    private readonly sharing: Sharing,
  ) {
    this.pacing = new Pacing(host);
  }

  join(ref: Waitable<C>, request: LockRequest): QueuedWaiter<C> {
    const { clock } = this.host;
    const waiter = new QueuedWaiter(this, ref, request);
    this.waiters.push(waiter);
    this.lingersUntil = undefined;
    if (this.status.is === 'held-here') this.status.grant.lease?.check();
    this.host.waiterCounts.limit(waiter);
    if (this.sharing !== 'exclusive' && (!this.blocked || request.options.waitTime === 0)) this.ask(waiter);
    if (waiter.deadline !== Infinity && waiter.deadline <= clock.now()) this.expire(waiter);
    else this.advance();
    // The deadline cannot cut a first attempt short, so the timer can wait for its answer.
    if (!waiter.isAsking) this.beginWait(waiter);
    return waiter;
  }

  leave(waiter: QueuedWaiter<C>): void {
    this.waiters.remove(waiter);
    this.overdue?.delete(waiter);
    this.unanswered?.delete(waiter);
    this.host.waiterCounts.remove(waiter);
    if (!waiter.isAsking) this.abandon(waiter);
    this.advance();
  }

  expire(waiter: QueuedWaiter<C>): void {
    if (this.dismiss(waiter)) return;
    (this.overdue ??= new Set()).add(waiter);
    if (this.sharing !== 'exclusive' && !waiter.isAsking) this.ask(waiter);
    this.advance();
  }

  rejectAll(makeError: (name: string) => Error): void {
    for (const waiter of this.waiters.toArray().reverse()) waiter.reject(makeError(this.name));
    this.advance();
  }

  /** Passes a hold straight to the next waiter, if its options allow and this process's slice is not over. */
  handOff(grant: Grant<C>): boolean {
    const next = this.waiters.first;
    if (!this.isHeldBy(grant) || !next?.canHandOff || !this.pacing.allowHandOff()) return false;
    next.resolve(grant);
    return true;
  }

  /** Answers whether callers are waiting behind the hold. */
  beginRelease(grant: Grant<C>): boolean {
    if (!this.isHeldBy(grant)) return false;
    this.status = { is: 'releasing', grant, since: this.host.clock.now() };
    this.pacing.suspend();
    return this.waiters.first !== undefined;
  }

  /** The hold has been `released`, or else lost. */
  vacate(grant: Grant<C>, released?: Released): void {
    if (!this.isHeldBy(grant)) return;
    const listeners = released?.listeners ?? 0;
    this.isContended ||= listeners > 0 || released?.calledNext !== undefined;
    if (released?.calledNext) (this.listener ??= new Listener(this)).calledNext(released.calledNext);
    this.status = UNKNOWN;
    if (released?.queued) {
      this.noteQueued(released.queued);
      this.pacing.refused(released.retryIn);
    } else {
      this.pacing.released(listeners);
    }
    this.advance();
  }

  onRelease(): void {
    this.pacing.askNow();
    this.advance();
  }

  onTurn(ms: number): void {
    // The holder that was seen has released.
    if (this.status.is === 'busy') this.status = QUEUED;
    this.pacing.askWithin(ms);
    this.advance();
  }

  get hasWaiters(): boolean {
    return this.waiters.first !== undefined;
  }

  all(): QueuedWaiter<C>[] {
    return this.waiters.toArray();
  }

  view(): QueueView {
    const { name, status, attemptsInFlight, pacing, host } = this;
    const isListening = this.listener?.isListening ?? false;
    return { name, status: status.is, isListening, attemptsInFlight, asksIn: pacing.dueAt - host.clock.now() };
  }

  private isHeldBy(grant: Grant<C>): boolean {
    return 'grant' in this.status && this.status.grant === grant;
  }

  private beginWait(waiter: QueuedWaiter<C>): void {
    if (waiter.settled || this.overdue?.has(waiter)) return;
    this.host.waiterCounts.add(waiter);
    waiter.watchDeadline(this.host.clock);
  }

  private advance(): void {
    if (this.advancing) return;
    this.advancing = true;
    this.dismissOutlasted();
    const head = this.waiters.first;
    if (!head) this.rest();
    else if (this.status.is === 'held-here') this.awaitHolder(head, this.status);
    else if (this.status.is !== 'releasing') this.awaitRedis(head);
    this.advancing = false;
  }

  /** Most queues never wait, so the alarm is made on first use. */
  private advanceBy(time: number): void {
    if (time !== Infinity) (this.alarm ??= new Alarm(() => this.advance(), this.host.clock)).ringBy(time);
  }

  /** The local holder's key can vanish unannounced, so it is checked as often as Redis would be asked. */
  private awaitHolder(head: QueuedWaiter<C>, held: Status<C> & { is: 'held-here' }): void {
    const time = this.host.clock.now();
    if (held.verifyAt !== undefined && time >= held.verifyAt) {
      held.verifyAt = undefined;
      void Promise.resolve().then(() => held.grant.lease?.verify());
      this.warnOfLongWait(head, Busy.locally(this.name));
    }
    this.advanceBy((held.verifyAt ??= time + this.host.pollInterval));
  }

  private awaitRedis(head: QueuedWaiter<C>): void {
    this.advanceBy(this.outageLimit(head));
    if (this.sharing === 'exclusive' ? this.attemptsInFlight > 0 : head.isAsking) return;
    if (this.pacing.dueAt <= this.host.clock.now() || this.overdue?.size) {
      this.askFrom(head);
      return;
    }
    (this.listener ??= new Listener(this)).listen(head.claim);
    this.advanceBy(this.pacing.dueAt);
  }

  /** While grants keep coming, each round asks for twice as many, so that a backlog drains quickly. */
  private askFrom(head: QueuedWaiter<C>): void {
    let room = Math.max(2 * this.recentGrants, 1);
    let next: QueuedWaiter<C> | undefined = head;
    for (; next && room > 0; next = next.behind, room--) if (!next.isAsking) this.ask(next);
    if (!next && this.recentGrants > 0) this.blocked = false;
    this.recentGrants = 0;
  }

  private ask(waiter: QueuedWaiter<C>): void {
    const { clock, settings } = this.host;
    const lease = leaseToAskFor(waiter.ref.kind, waiter.request.options, settings);
    const sentAt = clock.now();
    // Busy must mean that a holder was seen, so a wait's last attempt takes a free lock whoever's turn it is.
    const willWait = sentAt < waiter.deadline && !(this.sharing === 'exclusive' && this.overdue?.size);
    waiter.phase = waiter.phase === 'new' ? 'first-attempt' : 'later-attempt';
    this.attemptsInFlight++;
    this.workOf(waiter).begin();
    this.pacing.suspend();
    this.unanswered?.delete(waiter);
    this.stopAwaitingRecovery();
    waiter.claim.attempt(lease, willWait, this.timesPassedOver).then(
      (answer) => {
        if (answer.is === 'outage') {
          this.onFailed(waiter, answer.error, sentAt);
          return this.conclude(waiter);
        }
        const isGrant = answer.is === 'granted' || answer.is === 'handed-back';
        if (isGrant) this.onGranted(waiter, answer, (answer.is === 'granted' && answer.sentAt) || sentAt, lease);
        else if (answer.is === 'not-needed') this.pacing.askNow();
        else this.onRefused(waiter, answer);
        // It asked on behalf of an overdue caller, and so has yet to join Redis's queue.
        if (!isGrant && !willWait && sentAt < waiter.deadline) this.pacing.askNow();
        this.conclude(waiter);
      },
      (error: unknown) => {
        this.status = UNKNOWN;
        this.pacing.askNow();
        waiter.reject(error);
        this.conclude(waiter);
      },
    );
  }

  /** The steps after any answer. */
  private conclude(waiter: QueuedWaiter<C>): void {
    const { clock } = this.host;
    waiter.phase = 'answered';
    if (waiter.settled) this.abandon(waiter);
    else {
      this.host.waiterCounts.limit(waiter);
      if (waiter.deadline <= clock.now() && !this.dismiss(waiter)) (this.overdue ??= new Set()).add(waiter);
      this.beginWait(waiter);
    }
    // In other queues each of them asks for itself.
    if (this.overdue && this.sharing === 'exclusive') for (const late of [...this.overdue]) this.dismiss(late);
    if (this.unanswered && this.status.is !== 'unreachable') for (const each of [...this.unanswered]) this.ask(each);
    this.attemptsInFlight--;
    this.advance();
    this.workOf(waiter).end();
  }

  private onGranted(waiter: QueuedWaiter<C>, answer: Outcome, sentAt: number, lease: number): void {
    const unconfirmed = answer.is === 'handed-back';
    const token = answer.is === 'granted' ? answer.token : undefined;
    const claim = waiter.takeClaim() as C;
    const time = this.host.clock.now();
    const isTooLate = time >= usableUntil(sentAt, lease, claim);
    if (this.sharing === 'exclusive') this.listener?.granted();
    this.lastHolder = undefined;
    this.timesPassedOver = 0;
    if (unconfirmed || isTooLate || waiter.settled) this.workOf(waiter).track(claim.abandon());
    if (unconfirmed) return this.onOutage(handedBack(this.name, UNCONFIRMED), sentAt);
    this.status = UNKNOWN;
    if (isTooLate) return this.moveToBack(waiter, sentAt);
    this.pacing.granted(time, time - sentAt);
    if (waiter.settled) return;

    const grant: Grant<C> = { claim, token, sentAt, queue: this, lease: undefined };
    if (this.sharing === 'exclusive') this.status = { is: 'held-here', grant, verifyAt: undefined };
    // Grants that came too late leave a backlog too, although nothing is in the way.
    else if (this.blocked ? this.sharing === 'counted' : waiter.lateSince !== undefined) this.recentGrants++;
    waiter.resolve(grant);
    if (this.sharing !== 'together' || !this.blocked) return;
    this.blocked = false;
    for (const other of this.waiters.toArray()) if (!other.isAsking) this.ask(other);
  }

  /** A grant came too late for this waiter's lease. That says nothing of the others', so they go ahead. */
  private moveToBack(waiter: QueuedWaiter<C>, sentAt: number): void {
    const { clock, settings } = this.host;
    this.pacing.failed();
    waiter.lateSince ??= sentAt;
    const limit = Math.min(waiter.deadline, waiter.lateSince + settings.outageTimeout);
    if (clock.now() >= limit) waiter.reject(handedBack(this.name, TOO_LATE));
    if (waiter.settled) return;
    this.waiters.remove(waiter);
    this.waiters.push(waiter);
  }

  private onRefused(waiter: QueuedWaiter<C>, answer: Outcome & { is: 'refused' | 'not-our-turn' }): void {
    const { retryIn, queued } = answer;
    const holder = answer.is === 'refused' ? answer.holder : undefined;
    const busy = new Busy(this.name, holder);
    this.status = { is: 'busy', busy, knownUntil: queued?.behind === 'holder' ? this.host.clock.now() : Infinity };
    this.blocked = true;
    waiter.lateSince = undefined;
    if (queued?.behind === 'turn' || (this.lastHolder ?? holder) !== holder) this.timesPassedOver++;
    this.lastHolder = holder;
    if (queued) this.noteQueued(queued);
    this.pacing.refused(retryIn);
    if (holder !== undefined) this.warnOfLongWait(waiter, busy);
  }

  private noteQueued(queued: Queued): void {
    if (queued.behind === 'turn') this.status = QUEUED;
    this.isContended = true;
    (this.listener ??= new Listener(this)).queued(queued);
  }

  private onFailed(waiter: QueuedWaiter<C>, error: RedisUnavailableError, sentAt: number): void {
    this.onOutage(error, sentAt);
    if (this.sharing !== 'exclusive' && !waiter.settled) (this.unanswered ??= new Set()).add(waiter);
    // The connection's one back-off serves all names, where a timer for each would swamp the process.
    this.cancelRetry ??= waiter.claim.whenReachable?.(() => {
      this.cancelRetry = undefined;
      this.pacing.askNow();
      this.advance();
    });
    if (this.cancelRetry) this.pacing.suspend();
  }

  private onOutage(error: RedisUnavailableError, sentAt: number): void {
    const since = this.status.is === 'unreachable' ? Math.min(this.status.since, sentAt) : sentAt;
    this.status = { is: 'unreachable', error, since };
    this.blocked = true;
    this.recentGrants = 0;
    this.pacing.failed();
  }

  /** Ends a wait with what stands in its way. False if that is not known yet. */
  private dismiss(waiter: QueuedWaiter<C>): boolean {
    const { status, name } = this;
    if (status.is === 'unknown' || status.is === 'queued' || waiter.phase === 'first-attempt') return false;
    // A caller who came after the holder had finished has seen no holder.
    if (status.is === 'releasing' && waiter.request.since >= status.since) return false;
    // A caller for whom there is no room is turned away whoever holds it.
    if (status.is === 'busy' && waiter.request.since > status.knownUntil && !waiter.hasNoRoom) return false;
    if (status.is === 'unreachable') {
      waiter.reject(new RedisUnavailableError(status.error.message, { lockName: name, cause: status.error.cause }));
    } else {
      waiter.resolve(status.is === 'busy' ? status.busy : Busy.locally(name));
    }
    return true;
  }

  /** When the waiter will have waited `outageTimeout` for Redis to come back. */
  private outageLimit({ phase, request }: QueuedWaiter<C>): number {
    if (this.status.is !== 'unreachable' || phase === 'first-attempt') return Infinity;
    return Math.max(this.status.since, request.since) + this.host.settings.outageTimeout;
  }

  private dismissOutlasted(): void {
    if (this.status.is !== 'unreachable') return;
    const time = this.host.clock.now();
    for (let head = this.waiters.first; head && this.outageLimit(head) <= time; head = this.waiters.first) {
      this.dismiss(head);
    }
  }

  private warnOfLongWait({ request }: QueuedWaiter<C>, busy: Busy): void {
    if (this.warned || request.deadline !== Infinity || this.host.clock.now() - request.since < LONG_WAIT) return;
    this.warned = true;
    this.host.log.warn(busy.toWarning());
  }

  private abandon(waiter: QueuedWaiter<C>): void {
    const claim = waiter.takeClaim();
    if (claim) this.workOf(waiter).track(claim.abandon());
  }

  private workOf({ ref }: QueuedWaiter<C>): WaitGroup {
    return ref.work ?? this.host.work;
  }

  private stopAwaitingRecovery(): void {
    this.cancelRetry?.();
    this.cancelRetry = undefined;
  }

  /** Nobody waits. */
  private rest(): void {
    const leaving = this.listener?.leave();
    // The next caller's attempt may overtake this and so lose its place, so that caller asks again afterwards.
    if (leaving) this.host.work.track(leaving.then(() => this.onRelease()));
    this.stopAwaitingRecovery();
    this.blocked = this.warned = false;
    this.recentGrants = 0;
    const isHeld = 'grant' in this.status;
    if (this.status.is === 'held-here') this.status.verifyAt = undefined;
    if (!isHeld && this.status.is !== 'unknown') {
      this.status = UNKNOWN;
      this.pacing.askNow();
    }
    if (this.linger()) return;
    this.alarm?.cancel();
    const stopping = this.listener?.stop();
    if (stopping) this.host.work.track(stopping);
    if (!isHeld && this.attemptsInFlight === 0 && this.table.get(this.key) === this) this.table.delete(this.key);
  }

  private linger(): boolean {
    if (!this.isContended) return false;
    const time = this.host.clock.now();
    this.lingersUntil ??= time + LINGER;
    this.isContended = time < this.lingersUntil && !this.host.closed;
    if (this.isContended) this.advanceBy(this.lingersUntil);
    else this.lingersUntil = undefined;
    return this.isContended;
  }
}

const UNCONFIRMED = 'no replica confirmed it. Check replication, or see slavesSyncTimeout and checkLockSyncedSlaves';
const TOO_LATE = 'the answer came when its lease had run out. Check the network, or use a longer lease';

function handedBack(lockName: string, problem: string): RedisUnavailableError {
  return new RedisUnavailableError(`${quote(lockName)} was granted and handed back: ${problem}.`, { lockName });
}
