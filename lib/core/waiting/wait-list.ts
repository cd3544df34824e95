import type { Clock } from '../base/clock.js';
import { LinkedList } from '../base/linked-list.js';
import type { Log } from '../base/log.js';
import { Busy, LONG_WAIT } from '../contract/busy.js';
import type { Claim, Outcome } from '../contract/claim.js';
import type { CoreSettings } from '../contract/settings.js';
import { handedBack, Obstacle } from './obstacle.js';
import type { QueuedWaiter } from './queued-waiter.js';
import type { WaiterCounts } from './waiter-counts.js';

export interface ListHost {
  readonly clock: Clock;
  readonly settings: CoreSettings;
  readonly log: Log;
  readonly waiterCounts: WaiterCounts;
}

/** A wait queue's callers, in order. It ends the waits that run out, once it knows what to tell them. */
export class WaitList<C extends Claim> extends LinkedList<QueuedWaiter<C>> {
  count = 0;
  arrivals = 0;
  private obstacle: Obstacle | undefined;
  /** Out of time, but it is not yet known whether the name is busy or Redis is down. */
  private overdue: Set<QueuedWaiter<C>> | undefined;
  private hasWarned = false;

  constructor(
    private readonly host: ListHost,
    private readonly name: string,
  ) {
    super();
  }

  get hasOverdue(): boolean {
    return this.overdue !== undefined && this.overdue.size > 0;
  }

  get isInOutage(): boolean {
    return this.obstacle !== undefined && this.obstacle.outageSince < Infinity;
  }

  add(waiter: QueuedWaiter<C>): void {
    this.push(waiter);
    this.count++;
    this.host.waiterCounts.limit(waiter);
  }

  delete(waiter: QueuedWaiter<C>): void {
    this.remove(waiter);
    this.overdue?.delete(waiter);
    this.host.waiterCounts.remove(waiter);
    if (--this.count > 0) return;
    this.obstacle = undefined;
    this.hasWarned = false;
  }

  /** For a caller that has to wait: behind others, or after an attempt. */
  keepWaiting(waiter: QueuedWaiter<C>): void {
    const { clock, waiterCounts } = this.host;
    waiterCounts.limit(waiter);
    if (waiter.deadline !== Infinity && waiter.deadline <= clock.now()) return this.timeOut(waiter);
    waiterCounts.add(waiter);
    waiter.watchDeadline(clock);
  }

  timeOut(waiter: QueuedWaiter<C>): void {
    if (!this.dismiss(waiter)) (this.overdue ??= new Set()).add(waiter);
  }

  /** `arrivals` is how many callers had come when the attempt was sent. */
  note(outcome: Outcome, sentAt: number, arrivals: number): void {
    if (this.count === 0 || (outcome.is === 'granted' && !this.obstacle)) return;
    (this.obstacle ??= new Obstacle(this.name)).note(outcome, sentAt, arrivals);
    if (outcome.is === 'refused' && outcome.holder) this.warnOfLongWait(outcome.holder);
  }

  /** Everyone who is here now has seen a caller of this client hold the name. */
  noteLocalHolder(): void {
    if (this.count > 0) (this.obstacle ??= new Obstacle(this.name)).sawHolder(Busy.locally(this.name), this.arrivals);
  }

  forgetObstacle(): void {
    this.obstacle = undefined;
  }

  dismissOverdue(): void {
    if (this.overdue) for (const waiter of this.overdue) this.dismiss(waiter);
  }

  /** Ends the waits that have spent `outageTimeout` in an outage. Returns when the next one will have. */
  dismissOutlasted(): number {
    const { clock, settings } = this.host;
    for (let head = this.first; this.isInOutage && head && head.phase !== 'first-attempt'; head = this.first) {
      const limit = Math.max((this.obstacle as Obstacle).outageSince, head.request.since) + settings.outageTimeout;
      if (clock.now() < limit) return limit;
      this.dismiss(head);
    }
    return Infinity;
  }

  /** A grant that came too late for one caller's lease says nothing of the others', so they go ahead. */
  noteLateGrant(waiter: QueuedWaiter<C>, sentAt: number): void {
    const { clock, settings } = this.host;
    waiter.lateSince ??= sentAt;
    if (clock.now() >= Math.min(waiter.deadline, waiter.lateSince + settings.outageTimeout))
      return waiter.reject(handedBack(this.name, 'late'));
    this.remove(waiter);
    this.push(waiter);
  }

  /** With no `holder`, it is a caller of this client. */
  warnOfLongWait(holder?: string): void {
    const request = this.first?.request;
    if (this.hasWarned || request?.deadline !== Infinity || this.host.clock.now() - request.since < LONG_WAIT) return;
    this.hasWarned = true;
    this.host.log.warn((holder ? new Busy(this.name, holder) : Busy.locally(this.name)).toWarning());
  }

  /** Ends a wait with what stands in its way. False if that is not known yet. */
  private dismiss(waiter: QueuedWaiter<C>): boolean {
    const verdict = waiter.phase === 'first-attempt' ? undefined : this.obstacle?.verdictOn(waiter);
    if (!verdict) return false;
    if (!(verdict instanceof Busy)) waiter.reject(verdict);
    // The holder that it saw may be its own grant.
    else if (waiter.handedBack) waiter.reject(handedBack(this.name, waiter.handedBack));
    else waiter.resolve(verdict);
    return true;
  }
}
