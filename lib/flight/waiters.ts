import { ignoreAbort, rejectOnAbort } from '../core/base/abort.js';
import { Alarm } from '../core/base/clock.js';
import { LinkedList } from '../core/base/linked-list.js';
import { Busy } from '../core/contract/busy.js';
import type { RedisUnavailableError } from '../core/contract/errors.js';
import type { Grant } from '../core/leasing/lease.js';
import type { Coordinator, Wait, WaitingPlace } from '../core/session/coordinator.js';
import type { Caller } from './caller.js';
import type { LoadClaim, StoredResult } from './source.js';

/** `undefined` sends a caller on without Redis. */
type Ending = StoredResult | Grant<LoadClaim> | Busy | undefined;

/** One caller's wait in a flight. */
export class Waiter implements Wait {
  ahead: Waiter | undefined;
  behind: Waiter | undefined;
  alarm: Alarm | undefined;
  /** Its wait in the core, while it bids for the flight. */
  bid: { readonly settled: boolean; reject(reason: unknown): void } | undefined;
  readonly ending: Promise<Ending>;
  private settle: { resolve(ending: Ending): void; reject(reason: unknown): void } | undefined;

  constructor(
    readonly caller: Caller,
    readonly ref: Wait['ref'],
    private readonly onEnd: (waiter: Waiter) => void,
  ) {
    this.ending = new Promise((resolve, reject) => (this.settle = { resolve, reject }));
    if (this.request.options.signal) rejectOnAbort(this.request.options.signal, this);
  }

  get request(): Wait['request'] {
    return this.caller.request;
  }

  resolve(ending: Ending): void {
    this.end()?.resolve(ending);
  }

  reject(reason: unknown): void {
    this.end()?.reject(reason);
  }

  private end(): Waiter['settle'] {
    const { settle, bid, request } = this;
    // A bid that has its outcome may have been granted, so that outcome is the one that counts.
    if (!settle || bid?.settled) return undefined;
    this.settle = undefined;
    this.alarm?.cancel();
    if (request.options.signal) ignoreAbort(request.options.signal, this);
    bid?.reject(undefined);
    this.onEnd(this);
    return settle;
  }
}

/** A flight's waiters, in the order of arrival. It turns away those who have no time or no room left. */
export class Waiters implements WaitingPlace {
  /** The obstacle when the lock is free, and another process has been called to take it. */
  readonly anothersTurn: Busy;
  private readonly list = new LinkedList<Waiter>();
  private count = 0;
  /** What the latest attempt met. Nobody is turned away while that is not known. */
  private obstacle: Busy | RedisUnavailableError | undefined;
  private outageSince = Infinity;

  constructor(
    private readonly coordinator: Coordinator,
    private readonly ref: Wait['ref'],
  ) {
    this.anothersTurn = new Busy(ref.name, undefined);
  }

  get newest(): Waiter | undefined {
    return this.list.last;
  }

  add(caller: Caller): Waiter {
    caller.request.options.signal?.throwIfAborted();
    const waiter = new Waiter(caller, this.ref, this.remove);
    if (this.count === 0) this.noteObstacle(undefined);
    this.coordinator.waitSources.add(this);
    this.list.push(waiter);
    this.review(waiter, this.count++);
    return waiter;
  }

  /** Those who have come by now, oldest first. What is learnt from a request that leaves after this is true for them. */
  closeRound(): Waiter[] {
    return this.list.toArray();
  }

  /** The core lists the one that bids. */
  all(): Waiter[] {
    return this.list.toArray().filter(({ bid }) => !bid);
  }

  /** `sentAt` is given for an outage: when the attempt that met it began. */
  noteObstacle(obstacle: Waiters['obstacle'], sentAt?: number): void {
    this.obstacle = obstacle;
    this.outageSince = sentAt === undefined ? Infinity : Math.min(this.outageSince, sentAt);
    let ahead = 0;
    if (obstacle) for (const waiter of this.list.toArray()) if (this.review(waiter, ahead)) ahead++;
  }

  /** Answers whether the waiter stays. */
  private review(waiter: Waiter, ahead: number): boolean {
    const { obstacle } = this;
    // The core ends the bidder's wait, and first has it try for a turn that nobody has come for.
    if (!obstacle || (waiter.bid && obstacle === this.anothersTurn)) return true;
    const { clock, settings } = this.coordinator;
    const { options, since, deadline } = waiter.request;
    const limit = Math.min(deadline, Math.max(this.outageSince, since) + settings.outageTimeout);
    const stays = ahead < (options.maxWaiters ?? settings.maxWaiters) && clock.now() < limit;
    if (!stays && obstacle instanceof Busy) waiter.resolve(obstacle);
    else if (!stays) waiter.reject(obstacle);
    else if (limit !== Infinity) (waiter.alarm ??= new Alarm(() => this.review(waiter, 0), clock)).ringBy(limit);
    return stays;
  }

  private readonly remove = (waiter: Waiter): void => {
    this.list.remove(waiter);
    if (--this.count === 0) this.coordinator.waitSources.delete(this);
  };
}
