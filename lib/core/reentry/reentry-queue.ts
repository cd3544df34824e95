import { Alarm } from '../base/clock.js';
import { LinkedList } from '../base/linked-list.js';
import { Busy, LONG_WAIT } from '../contract/busy.js';
import type { LockRequest } from '../contract/request.js';
import type { Lease } from '../leasing/lease.js';
import type { LockRef } from '../session/lock-ref.js';
import { Waiter } from '../waiting/waiter.js';

interface Nested {
  readonly ref: LockRef;
  readonly writes: boolean;
}

class ReentryWaiter<H extends Nested> extends Waiter<H> {
  ahead: ReentryWaiter<H> | undefined;
  behind: ReentryWaiter<H> | undefined;

  constructor(
    readonly within: ReentryQueue<H>,
    readonly hold: H,
    request: LockRequest,
  ) {
    super(request);
  }

  get ref(): LockRef {
    return this.hold.ref;
  }

  protected leave(): void {
    this.within.leave(this);
  }

  protected expire(): void {
    this.resolve(Busy.locally(this.ref.name));
  }
}

/** Admits the holds nested directly in one hold: one at a time, or together if they only read. */
export class ReentryQueue<H extends Nested> {
  readonly inside = new Set<H>();
  private readonly waiters = new LinkedList<ReentryWaiter<H>>();
  private readonly longWait: Alarm;
  private stopListening: (() => void) | undefined;
  private admitting = false;

  constructor(
    readonly ref: LockRef,
    private readonly lease: Lease,
  ) {
    this.longWait = new Alarm(() => this.warn(), ref.coordinator.clock);
  }

  join(hold: H, request: LockRequest): Waiter<H> {
    const { name, coordinator } = this.ref;
    const waiter = new ReentryWaiter(this, hold, request);
    this.waiters.push(waiter);
    this.admit();
    if (!waiter.settled && request.deadline <= coordinator.clock.now()) waiter.resolve(Busy.locally(name));
    if (waiter.settled) return waiter;

    coordinator.waitSources.add(this);
    waiter.watchDeadline(coordinator.clock);
    if (request.deadline === Infinity) this.longWait.ringBy(request.since + LONG_WAIT);
    this.stopListening ??= this.lease.listen((loss) => {
      for (const each of this.all()) each.reject(loss);
    });
    return waiter;
  }

  all(): ReentryWaiter<H>[] {
    return this.waiters.toArray();
  }

  finish(hold: H): void {
    if (this.inside.delete(hold)) this.admit();
  }

  leave(waiter: ReentryWaiter<H>): void {
    this.waiters.remove(waiter);
    this.admit();
  }

  private admit(): void {
    if (this.admitting) return;
    this.admitting = true;
    for (let next = this.waiters.first; next && this.hasRoomFor(next.hold); next = this.waiters.first) {
      this.inside.add(next.hold);
      next.resolve(next.hold);
    }
    this.admitting = false;
    if (this.waiters.first) return;
    this.ref.coordinator.waitSources.delete(this);
    this.longWait.cancel();
    this.stopListening?.();
    this.stopListening = undefined;
  }

  private hasRoomFor(hold: H): boolean {
    const [occupant] = this.inside;
    return this.inside.size === 0 || (!occupant.writes && !hold.writes);
  }

  /** The waiter that set the alarm may have left, and then the next with no `waitTime` takes it over. */
  private warn(): void {
    const { name, coordinator } = this.ref;
    const unbounded = this.all().find(({ deadline }) => deadline === Infinity);
    if (!unbounded) return;
    const dueAt = unbounded.request.since + LONG_WAIT;
    if (coordinator.clock.now() < dueAt) this.longWait.ringBy(dueAt);
    else coordinator.log.warn(Busy.locally(name).toWarning());
  }
}
