import { Alarm } from '../base/clock.js';
import type { WaitGroup } from '../base/wait-group.js';
import { type Callers, type Claim, NOT_NEEDED, type Outcome, type Place, type Released } from '../contract/claim.js';
import { leaseToAskFor, TRAITS } from '../contract/kinds.js';
import type { LockRequest } from '../contract/request.js';
import { type Grant, usableUntil } from '../leasing/lease.js';
import { ChannelPlace } from './channel-place.js';
import { ExclusiveMachine } from './exclusive.js';
import { type Effects, type Machine, nextRetry } from './machine.js';
import { QueuedWaiter, type Waitable } from './queued-waiter.js';
import { SharedMachine } from './shared.js';
import { type ListHost, WaitList } from './wait-list.js';

/** What a wait queue needs of its client. */
export interface QueueHost extends ListHost {
  readonly pollInterval: number;
  /** Shutdown waits for what is counted here. */
  readonly work: WaitGroup;
  readonly closed: boolean;
}

/** A queue's state, for tests. */
export interface QueueView {
  readonly name: string;
  readonly status: string;
  /** The store has confirmed its subscriptions. */
  readonly isListening: boolean;
  readonly attemptsInFlight: number;
  /** Milliseconds until it asks Redis, if no message comes. */
  readonly asksIn: number;
}

/** How long a contended queue outlives its last caller. One who comes straight back then need not subscribe again. */
const LINGER = 100;

const LATE: Outcome = { is: 'handed-back', why: 'late' };

/** A grant with only a moment left would be lost before its caller ran, where handing it back only costs another try. */
function isTooLate(time: number, sentAt: number, lease: number, claim: Claim): boolean {
  return time + Math.min(lease / 20, 50) >= usableUntil(sentAt, lease, claim);
}

/**
 * The wait loop: this client's callers for one name. It makes their attempts and owns the alarm, and its machine decides
 * when. Every event ends in `advance`.
 */
export class WaitQueue<C extends Claim> implements Callers, Effects {
  readonly name: string;
  readonly place: Place;
  attemptsInFlight = 0;
  private readonly waiters: WaitList<C>;
  private readonly machine: Machine;
  /** This client's exclusive hold, until its release is answered. */
  private grant: Grant<C> | undefined;
  /** These must each ask again: a failed attempt may have been granted, and only its own caller can find that out. */
  private unanswered: Set<QueuedWaiter<C>> | undefined;
  private alarm: Alarm | undefined;
  private cancelRetry: (() => void) | undefined;
  private lingersUntil: number | undefined;
  private isAdvancing = false;

  constructor(
    private readonly host: QueueHost,
    /** Where callers find it, under `key`. */
    private readonly table: Map<string, unknown>,
    private readonly key: string,
    { name, kind, source }: Waitable<C>,
  ) {
    const { sharing } = TRAITS[kind];
    this.name = name;
    this.waiters = new WaitList(host, name);
    this.machine = sharing === 'exclusive' ? new ExclusiveMachine(this) : new SharedMachine(this, sharing);
    this.place = source.newPlace?.(this) ?? new ChannelPlace(this);
  }

  get count(): number {
    return this.waiters.count;
  }

  get hasWaiters(): boolean {
    return this.count > 0;
  }

  get hasOverdue(): boolean {
    return this.waiters.hasOverdue;
  }

  get isHeadAsking(): boolean {
    return this.waiters.first?.isAsking === true;
  }

  get pollInterval(): number {
    return this.host.pollInterval;
  }

  all(): QueuedWaiter<C>[] {
    return this.waiters.toArray();
  }

  view(): QueueView {
    const { name, machine, place, attemptsInFlight } = this;
    const asksIn = machine.dueAt - this.host.clock.now();
    return { name, status: machine.state, isListening: place.isListening, attemptsInFlight, asksIn };
  }

  // What callers and messages do.

  join(ref: Waitable<C>, request: LockRequest): QueuedWaiter<C> {
    const { waiters, machine } = this;
    const waiter = new QueuedWaiter(this, ref, request, ++waiters.arrivals);
    waiters.add(waiter);
    this.lingersUntil = undefined;
    this.grant?.lease?.check();
    if (machine.state === 'held') waiters.noteLocalHolder();
    if (machine.letsNewcomerAsk(request.options.waitTime > 0)) this.attempt(waiter, false);
    else if (waiter.deadline <= request.since) waiters.timeOut(waiter);
    this.advance();
    // The deadline cannot cut a first attempt short, so the timer can wait for its answer.
    if (waiter.isAsking || waiter.settled) return waiter;
    waiters.keepWaiting(waiter);
    if (waiters.hasOverdue) this.advance();
    return waiter;
  }

  leave(waiter: QueuedWaiter<C>): void {
    this.waiters.delete(waiter);
    this.unanswered?.delete(waiter);
    if (!waiter.isAsking) this.abandon(waiter);
    this.advance();
  }

  expire(waiter: QueuedWaiter<C>): void {
    this.waiters.timeOut(waiter);
    this.advance();
  }

  rejectAll(makeError: (name: string) => Error): void {
    for (const waiter of this.all().reverse()) waiter.reject(makeError(this.name));
    this.advance();
  }

  wake(ms: number): void {
    this.machine.woken(this.host.clock.now() + ms);
    this.advance();
  }

  askAll(): void {
    this.unanswered = new Set(this.all().filter(({ isAsking }) => !isAsking));
  }

  // What a lease does.

  /** Passes a hold straight to the head, if its options allow and this process's slice is not over. */
  handOff(grant: Grant<C>): boolean {
    const head = this.waiters.first;
    if (!head?.canHandOff || !this.machineHolding(grant)?.allowHandOff(this.host.clock.now())) return false;
    head.resolve(grant);
    return true;
  }

  /** Answers whether callers are waiting behind the hold. */
  beginRelease(grant: Grant<C>): boolean {
    const machine = this.machineHolding(grant);
    machine?.releasing();
    return machine !== undefined && this.hasWaiters;
  }

  /** The hold has been `released`, or else lost. */
  vacate(grant: Grant<C>, released?: Released): void {
    const machine = this.machineHolding(grant);
    if (!machine) return;
    this.grant = undefined;
    this.waiters.forgetObstacle();
    machine.vacated(released, this.host.clock.now());
    this.advance();
  }

  // What the machine does.

  ask(count: number): boolean {
    let next = this.waiters.first;
    for (; next && count > 0; next = next.behind) {
      if (next.isAsking) continue;
      this.attempt(next, true);
      count--;
    }
    return next !== undefined;
  }

  listen(): void {
    this.place.listen((this.waiters.first as QueuedWaiter<C>).claim);
  }

  verifyHold(): void {
    const { grant } = this;
    void Promise.resolve().then(() => grant?.lease?.verify());
    this.waiters.warnOfLongWait();
  }

  /** Most queues never wait, so the alarm is made on first use. */
  wakeAt(time: number): void {
    if (time !== Infinity) (this.alarm ??= new Alarm(() => this.advance(), this.host.clock)).ringBy(time);
  }

  rest(): void {
    const { host, place } = this;
    const leaving = place.leave();
    if (leaving) host.work.track(leaving);
    this.stopAwaitingRecovery();
    if (place.isContended && !host.closed) {
      const time = host.clock.now();
      if (time < (this.lingersUntil ??= time + LINGER)) return this.wakeAt(this.lingersUntil);
    }
    this.lingersUntil = undefined;
    this.alarm?.cancel();
    place.close();
    if (!this.grant && this.table.get(this.key) === this) this.table.delete(this.key);
  }

  private advance(): void {
    if (this.isAdvancing) return;
    this.isAdvancing = true;
    this.wakeAt(this.waiters.dismissOutlasted());
    // With nobody waiting, nothing depends on the time, and reading it is a large part of a lone call's cost.
    this.machine.advance(this.hasWaiters ? this.host.clock.now() : 0);
    this.isAdvancing = false;
  }

  // One attempt.

  /** With `isForQueue` it stands for all the callers, and may use their turn. Otherwise the caller asks for itself. */
  private attempt(waiter: QueuedWaiter<C>, isForQueue: boolean): void {
    const { clock, settings } = this.host;
    const { arrivals } = this.waiters;
    const lease = leaseToAskFor(waiter.ref.kind, waiter.request.options, settings);
    const askedAt = clock.now();
    waiter.phase = waiter.phase === 'new' ? 'first-attempt' : 'later-attempt';
    this.attemptsInFlight++;
    this.workOf(waiter).begin();
    this.unanswered?.delete(waiter);
    this.stopAwaitingRecovery();
    // A message can come after the deadline, and before its timer.
    const willWait = askedAt < waiter.deadline;
    waiter.claim.attempt(lease, willWait, isForQueue && (!willWait || this.hasOverdue)).then(
      (outcome) => this.conclude(waiter, outcome, askedAt, lease, arrivals),
      (error: unknown) => {
        waiter.reject(error);
        this.conclude(waiter, NOT_NEEDED, askedAt, lease, arrivals);
      },
    );
  }

  private conclude(waiter: QueuedWaiter<C>, outcome: Outcome, askedAt: number, lease: number, arrivals: number): void {
    const { waiters } = this;
    const time = this.host.clock.now();
    const sentAt = (outcome.is === 'granted' && outcome.sentAt) || askedAt;
    if (outcome.is === 'granted' && waiter.settled) outcome = NOT_NEEDED;
    else if (outcome.is === 'granted' && isTooLate(time, sentAt, lease, waiter.claim)) outcome = LATE;

    this.isAdvancing = true;
    this.attemptsInFlight--;
    waiter.phase = 'answered';
    this.machine.answered(outcome, sentAt, time);
    waiters.note(outcome, sentAt, arrivals);
    if (outcome.is === 'granted') this.admit(waiter, outcome.token, sentAt);
    else if (outcome.is === 'outage') this.awaitRecovery(waiter);
    else if (outcome.is === 'handed-back') this.handBack(waiter, outcome.why, sentAt);
    else waiter.noteRefusal(outcome.is === 'refused' ? outcome.holder : undefined);

    if (waiter.settled) this.abandon(waiter);
    else waiters.keepWaiting(waiter);
    waiters.dismissOverdue();
    if (this.unanswered && !waiters.isInOutage) for (const each of this.unanswered) this.attempt(each, false);
    this.isAdvancing = false;
    this.advance();
    this.workOf(waiter).end();
  }

  private admit(waiter: QueuedWaiter<C>, token: number | undefined, sentAt: number): void {
    const grant: Grant<C> = { claim: waiter.takeClaim() as C, token, sentAt, queue: this, lease: undefined };
    waiter.resolve(grant);
    if (this.machine.state !== 'held') return;
    this.grant = grant;
    this.waiters.noteLocalHolder();
  }

  private handBack(waiter: QueuedWaiter<C>, why: 'late' | 'no-replica', sentAt: number): void {
    waiter.handedBack = why;
    this.abandon(waiter);
    if (why === 'late' && !waiter.settled) this.waiters.noteLateGrant(waiter, sentAt);
  }

  private abandon(waiter: QueuedWaiter<C>): void {
    const claim = waiter.takeClaim();
    if (claim) this.workOf(waiter).track(claim.abandon());
  }

  /** The connection's one back-off serves all names, where a timer for each would swamp the process. */
  private awaitRecovery(waiter: QueuedWaiter<C>): void {
    if (this.machine instanceof SharedMachine && !waiter.settled) (this.unanswered ??= new Set()).add(waiter);
    this.cancelRetry ??= waiter.claim.whenReachable?.(() => {
      this.cancelRetry = undefined;
      this.wake(0);
    });
    if (!this.cancelRetry) this.machine.woken(nextRetry(this.host.clock.now()));
  }

  private stopAwaitingRecovery(): void {
    this.cancelRetry?.();
    this.cancelRetry = undefined;
  }

  /** The machine, if `grant` is this queue's exclusive hold. */
  private machineHolding(grant: Grant<C>): ExclusiveMachine | undefined {
    return this.grant === grant ? (this.machine as ExclusiveMachine) : undefined;
  }

  private workOf({ ref }: QueuedWaiter<C>): WaitGroup {
    return ref.work ?? this.host.work;
  }
}
