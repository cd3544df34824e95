import type { WaitGroup } from '../base/wait-group.js';
import type { Claim, ClaimSource, Place } from '../contract/claim.js';
import { isFromThisProcess } from '../contract/holder-id.js';
import { canHandOff, type Namespace, type WaitKind } from '../contract/kinds.js';
import type { LockRequest } from '../contract/request.js';
import type { Grant } from '../leasing/lease.js';
import { Waiter } from './waiter.js';

/** Something to wait for: a lock, permits or a latch. */
export interface Waitable<C extends Claim> {
  readonly name: string;
  readonly kind: WaitKind;
  readonly namespace?: Namespace;
  readonly source: ClaimSource<C>;
  /** Tells apart those of one name and kind that must not share a queue. */
  readonly variant?: string;
  /** How many permits it takes, if that can be more than one. Each weight has a queue of its own. */
  readonly weight?: number;
  /** Where its requests and holds are counted, if other clients than its own must stay open for them. */
  readonly work?: WaitGroup;
}

/** What a waiter needs of its queue. */
interface WaiterHost<C extends Claim> {
  readonly place: Place;
  leave(waiter: QueuedWaiter<C>): void;
  expire(waiter: QueuedWaiter<C>): void;
}

type Phase =
  | 'new' // It has not asked Redis.
  | 'first-attempt' // Its deadline cannot end the wait until this is answered, or `waitTime: 0` would never succeed.
  | 'answered'
  | 'later-attempt';

/** A caller in a `WaitQueue`. */
export class QueuedWaiter<C extends Claim> extends Waiter<Grant<C>> {
  ahead: QueuedWaiter<C> | undefined;
  behind: QueuedWaiter<C> | undefined;
  phase: Phase = 'new';
  /** It counts towards `maxWaiters`. */
  isCounted = false;
  /** Since when its grants have come too late for its lease. */
  lateSince: number | undefined;
  /** Why a grant was given back, for as long as that grant could be what refuses it. */
  handedBack: 'late' | 'no-replica' | undefined;
  private ownClaim: C | undefined;

  constructor(
    private readonly queue: WaiterHost<C>,
    readonly ref: Waitable<C>,
    request: LockRequest,
    /** Counts up in the order of arrival. */
    readonly number: number,
  ) {
    super(request);
  }

  get isAsking(): boolean {
    return this.phase === 'first-attempt' || this.phase === 'later-attempt';
  }

  /** `maxWaiters` has cut its wait short. */
  get hasNoRoom(): boolean {
    return this.deadline < this.request.deadline;
  }

  get canHandOff(): boolean {
    return canHandOff(this.ref.kind, this.request.options);
  }

  /** Kept from one attempt to the next, since it may hold a place in Redis's queue. */
  get claim(): C {
    return (this.ownClaim ??= this.ref.source.newClaim(this.queue.place));
  }

  noteRefusal(holder: string | undefined): void {
    this.lateSince = undefined;
    if (holder !== undefined && !isFromThisProcess(holder)) this.handedBack = undefined;
  }

  /** Makes the claim, if there is one, the caller's to hold or abandon. */
  takeClaim(): C | undefined {
    const claim = this.ownClaim;
    this.ownClaim = undefined;
    return claim;
  }

  protected leave(): void {
    if (this.isAsking) this.ownClaim?.withdraw?.();
    this.queue.leave(this);
  }

  protected expire(): void {
    this.queue.expire(this);
  }
}
