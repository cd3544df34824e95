import {
  type Claim,
  type HoldClaim,
  NOT_NEEDED,
  type Outcome,
  outageOf,
  type Released,
  type Wake,
} from '../core/contract/claim.js';
import { now } from '../core/base/clock.js';
import { conflictError, EXPIRING_STRING, isOutage, LockConflictError } from '../core/contract/errors.js';
import { holderIdOf, nextSerial } from '../core/contract/holder-id.js';
import type { Call } from '../redis/call.js';
import { markerKey } from '../redis/keys.js';
import type { RedisKey } from '../redis/redis-key.js';
import { defineScript, type Operation, type Reply } from '../redis/script.js';
import { STRING_HOLDER } from './string-lock.js';
import { NOT_OUR_TURN } from './turns/lua.js';
import { type Bid, NO_PLACE, type TurnPlace } from './turns/place.js';

const { retire } = defineScript('', {
  // A marker that is already there keeps its value: a semaphore's records what was granted.
  // PEXPIRE comes first because a Redis that is out of memory lets a script go on once it has begun to write.
  retire: {
    keys: ['marker'],
    args: ['lifetime'],
    lua: `
      if call('pexpire', marker, lifetime) == 0 then call('set', marker, 1, 'px', lifetime) end
      return 1`,
  },
});

/** An acquire script's reply to an id that has a marker. */
const REFUSED = [-1];
/** Stands in for the reply to an acquire that was never sent. */
const UNSENT = [-1];

/** The share of its lease that an acquire may spend in flight. The replica check can take twice as long again. */
const ACQUIRE_SHARE = 1 / 4;

/** A renewal is sent a third of the way through its lease. After this much more, a second try still has time. */
const RENEWAL_PATIENCE = 1 / 4;
const SHORTEST_RENEWAL_PATIENCE = 100;

/**
 * What claims in Redis share: an id, and care for requests that went unanswered. Every kind's acquire script
 * refuses an id that has a marker, and replies with the token (or 0) or with { ms until worth retrying, holder }.
 */
export abstract class RedisClaim implements Claim {
  protected readonly serial = nextSerial();
  /** The acquire that has not been answered yet. */
  private pending: Call | undefined;
  /** An acquire may have run unanswered, or may yet. */
  private inDoubt = false;
  /** The writing of the marker, while that lasts. */
  protected marking: Promise<void> | undefined;
  private leftTraces = false;
  private isUndoing = false;

  constructor(
    protected readonly redisKey: RedisKey,
    /** Without one it takes no turns, and never waits in Redis. */
    protected readonly place?: TurnPlace,
  ) {}

  /** Built on each use, to keep a string for each held lock off the heap. */
  protected get holderId(): string {
    return holderIdOf(this.serial);
  }

  /** Whether being refused leaves something in Redis, such as a place in a queue. */
  protected get waitsInRedis(): boolean {
    return false;
  }

  protected abstract get channel(): string;

  protected abstract acquire(lease: number, bid: Bid): Call;

  protected onGranted?(): void;

  /** Removes what `acquire` may have written. */
  protected abstract undo(): Call;

  protected get marker(): string {
    return markerKey(this.redisKey.tag, this.holderId);
  }

  attempt(lease: number, willWait: boolean, isLastTry = false): Promise<Outcome> {
    const bid = this.place?.bid(willWait, isLastTry) ?? NO_PLACE;
    const call = (this.pending = this.acquire(lease, bid));
    call.lateAfter = lease * ACQUIRE_SHARE;
    return call.reply.then(
      (reply) => {
        this.noteEnd(call, !Array.isArray(reply));
        if (reply === UNSENT) return NOT_NEEDED;
        if (!Array.isArray(reply)) return this.granted(call, reply as number, bid);
        const outcome = this.refused(reply as [number, string?]);
        this.leftTraces ||= willWait && this.waitsInRedis;
        if (outcome !== NOT_NEEDED) this.place?.refused(outcome, bid, call, reply);
        // The script has queued it as behind any holder. That is noted by now, so it will be undone.
        if (reply[1] === STRING_HOLDER && !this.redisKey.transport.waitsForStringLocks)
          throw conflictError(EXPIRING_STRING, { lockName: this.redisKey.name });
        // Only a live waiter's kept turn stops a try, and that counts as busy.
        return outcome.is === 'not-our-turn' && (isLastTry || !willWait) ? { ...outcome, is: 'refused' } : outcome;
      },
      (error: unknown) => {
        this.noteEnd(call, false);
        return outageOf(error);
      },
    );
  }

  withdraw(): void {
    if (this.pending?.sentAt === undefined) this.pending?.withdraw(UNSENT);
  }

  watch(wake: Wake): () => void {
    return this.redisKey.transport.watch(this.channel, wake);
  }

  whenReachable(retry: () => void): () => void {
    return this.redisKey.transport.whenReachable(this.redisKey.key, retry);
  }

  async abandon(): Promise<void> {
    this.refuseLateCopies();
    if (!this.leftTraces && !this.inDoubt) return;
    try {
      await this.undo().reply;
      // Until the marker is there, a late acquire can still come after the undo.
      if (this.marking) this.undoEventually();
    } catch (error) {
      if (!isOutage(error)) throw error;
      this.undoEventually();
    }
  }

  protected call(operation: Operation, keys: readonly string[], args: readonly (string | number)[]): Call {
    return this.redisKey.transport.call(operation, this.redisKey.name, keys, args);
  }

  /** Makes sure that no acquire of this claim takes effect from here on. */
  protected refuseLateCopies(): void {
    // A red lock does not wait for slow servers, so an acquire can still be queued, or on its way.
    this.pending?.withdraw(REFUSED);
    this.inDoubt ||= this.pending?.sentAt !== undefined;
    if (!this.inDoubt || this.marking) return;
    const { transport } = this.redisKey;
    this.marking = transport.persist(this.call(retire, [this.marker], [transport.markerLifetime])).then(() => {
      this.marking = undefined;
    });
  }

  /** Waits out an outage in the background. Otherwise others would wait a whole lease for nobody. */
  protected undoEventually(): void {
    if (!this.isUndoing) this.beginUndoing();
  }

  private beginUndoing(): void {
    this.isUndoing = true;
    void Promise.resolve(this.marking).then(() => this.redisKey.transport.persist(this.undo()));
  }

  private noteEnd(call: Call, isGranted: boolean): void {
    this.pending = undefined;
    this.inDoubt ||= call.inDoubt;
    // It has outlived its claim, and Redis may have lost the marker that was to refuse it. An undo that is
    // still unanswered may have run before it.
    if (call.standIn === REFUSED && (isGranted || call.inDoubt)) this.beginUndoing();
  }

  protected refused([delay, holder]: [number, string?]): Outcome {
    const retryIn = delayOf(delay);
    if (holder === NOT_OUR_TURN) return { is: 'not-our-turn', retryIn };
    return { is: 'refused', holder: holder || undefined, retryIn };
  }

  private granted(call: Call, reply: number, bid: Bid): Outcome | Promise<Outcome> {
    this.onGranted?.();
    const leavesNoRoom = this.place?.granted(bid, reply);
    const conclude = (confirmed: boolean): Outcome => {
      // Otherwise a late copy could take the lock again after it is lost, and renewal would never notice.
      this.refuseLateCopies();
      if (!confirmed) return { is: 'handed-back', why: 'no-replica' };
      return { is: 'granted', token: reply > 0 ? reply : undefined, sentAt: call.sentAt, leavesNoRoom };
    };
    this.leftTraces = true;
    return this.redisKey.transport.confirm(call)?.then(conclude, outageOf) ?? conclude(true);
  }
}

/** Renewal scripts reply 1 or more, or 0 if the hold is gone. Release scripts reply as `call_next` does, or -1. */
export abstract class RedisHoldClaim extends RedisClaim implements HoldClaim {
  /** When the `keepFor` of a release that failed is over. */
  private keepUntil: number | undefined;

  get storedId(): string {
    return this.holderId;
  }

  protected abstract sendRenewal(lease: number): Call;

  protected abstract sendRelease(keepFor: number, rejoin: boolean): Call;

  /** The last arguments of `call_next`. */
  protected rejoiner(rejoin: boolean): [place: string, turnTime: number] {
    return rejoin && this.place ? [this.place.id, this.place.turnTime] : ['', 0];
  }

  protected undo(): Call {
    return this.sendRelease(0, false);
  }

  renew(lease: number): Promise<boolean> {
    const call = this.sendRenewal(lease);
    // A lease of 0 only asks whether the hold is still there.
    if (lease > 0) call.expectAnswerWithin(Math.max(lease * RENEWAL_PATIENCE, SHORTEST_RENEWAL_PATIENCE));
    return isStillHeld(call);
  }

  release(keepFor: number, rejoin = false): Promise<Released> {
    this.refuseLateCopies();
    const call = this.sendRelease(this.keepUntil === undefined ? keepFor : timeUntil(this.keepUntil), rejoin);
    const keepUntil = keepFor > 0 ? now() + keepFor : undefined;
    return call.reply.then(
      (reply) => {
        // Until the marker is there, a late acquire can still come after the release.
        if (this.marking) this.undoEventually();
        const released = releasedBy(call, reply);
        this.place?.released(released, Array.isArray(reply));
        return released;
      },
      (error: unknown) => {
        if (isOutage(error) && keepUntil === undefined) this.undoEventually();
        else if (isOutage(error) && this.keepUntil === undefined)
          this.releaseEventually((this.keepUntil = keepUntil as number));
        return { held: goneIfOverwritten(error), listeners: 0 };
      },
    );
  }

  /** A late `keepFor` would keep others out for too long, so what is left of it is sent only once Redis answers again. */
  private releaseEventually(keepUntil: number): void {
    const { transport } = this.redisKey;
    void transport.persist(this.sendRenewal(0)).then(() =>
      this.sendRelease(timeUntil(keepUntil), false).reply.catch((error: unknown) => {
        if (isOutage(error)) this.releaseEventually(keepUntil);
      }),
    );
  }
}

const timeUntil = (time: number) => Math.max(Math.ceil(time - now()), 0);

function releasedBy(call: Call, reply: Reply): Released {
  // A repeat finds the hold gone because its first copy removed it.
  if (!Array.isArray(reply)) return { held: reply !== -1 || call.inDoubt, listeners: Math.max(reply as number, 0) };
  if (reply.length === 0) return { held: true, listeners: 0 };
  return { held: true, listeners: 0, next: { is: 'not-our-turn', retryIn: delayOf(reply[0] as number) } };
}

/** A script's "ms until worth retrying", which is negative for never. */
function delayOf(reply: number): number | undefined {
  return reply < 0 ? undefined : reply + 1;
}

export function isStillHeld(call: Call): Promise<boolean> {
  return call.reply.then((reply) => (reply as number) > 0, goneIfOverwritten);
}

function goneIfOverwritten(error: unknown): false {
  if (error instanceof LockConflictError) return false;
  throw error;
}
