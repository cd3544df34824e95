import {
  type Claim,
  type HoldClaim,
  NOT_NEEDED,
  type Outcome,
  outageOf,
  type Released,
  type Wake,
} from '../core/contract/claim.js';
import { isOutage, LockConflictError } from '../core/contract/errors.js';
import { holderIdOf, nextSerial } from '../core/contract/holder-id.js';
import type { Call } from '../redis/call.js';
import { markerKey } from '../redis/keys.js';
import type { RedisKey } from '../redis/redis-key.js';
import { defineScript, type Operation, type Reply } from '../redis/script.js';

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
  private marking: Promise<void> | undefined;
  private leftTraces = false;
  private isUndoing = false;

  constructor(protected readonly redisKey: RedisKey) {}

  /** Built on each use, to keep a string for each held lock off the heap. */
  protected get holderId(): string {
    return holderIdOf(this.serial);
  }

  /** Whether being refused leaves something in Redis, such as a place in a queue. */
  protected get waitsInRedis(): boolean {
    return false;
  }

  protected abstract get channel(): string;

  protected abstract acquire(lease: number, willWait: boolean): Call;

  /** Removes what `acquire` may have written. */
  protected abstract undo(): Call;

  protected get marker(): string {
    return markerKey(this.redisKey.tag, this.holderId);
  }

  attempt(lease: number, willWait: boolean): Promise<Outcome> {
    const call = (this.pending = this.acquire(lease, willWait));
    call.lateAfter = lease * ACQUIRE_SHARE;
    return call.reply.then(
      (reply) => {
        this.noteEnd(call);
        if (reply === UNSENT) return NOT_NEEDED;
        return Array.isArray(reply)
          ? this.refused(reply as [number, string?], willWait)
          : this.granted(call, reply as number);
      },
      (error: unknown) => {
        this.noteEnd(call);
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
    if (this.isUndoing) return;
    this.isUndoing = true;
    void Promise.resolve(this.marking).then(() => this.redisKey.transport.persist(this.undo()));
  }

  private noteEnd(call: Call): void {
    this.pending = undefined;
    this.inDoubt ||= call.inDoubt;
  }

  protected refused([retryIn, holder]: [number, string?], willWait: boolean): Outcome {
    this.leftTraces ||= willWait && this.waitsInRedis;
    return { is: 'refused', holder, retryIn: delayOf(retryIn) };
  }

  private granted(call: Call, token: number): Outcome | Promise<Outcome> {
    const conclude = (confirmed: boolean): Outcome => {
      // Otherwise a late copy could take the lock again after it is lost, and renewal would never notice.
      this.refuseLateCopies();
      if (!confirmed) return { is: 'handed-back', why: 'no-replica' };
      return { is: 'granted', token: token || undefined, sentAt: call.sentAt };
    };
    this.leftTraces = true;
    return this.redisKey.transport.confirm(call)?.then(conclude, outageOf) ?? conclude(true);
  }
}

/** Renewal scripts reply 1 or more, or 0 if the hold is gone. Release scripts reply with how many heard, or -1. */
export abstract class RedisHoldClaim extends RedisClaim implements HoldClaim {
  get storedId(): string {
    return this.holderId;
  }

  protected abstract sendRenewal(lease: number): Call;

  protected abstract sendRelease(keepFor: number, rejoin: boolean): Call;

  protected released(reply: Reply, call: Call): Released {
    // A repeat finds the hold gone because its first copy removed it.
    return { held: reply !== -1 || call.inDoubt, listeners: Math.max(reply as number, 0) };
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
    const call = this.sendRelease(keepFor, rejoin);
    return call.reply.then(
      (reply) => this.released(reply, call),
      (error: unknown) => {
        // A late `keepFor` would keep others out for longer than was asked, so that hold is left to expire.
        if (isOutage(error) && keepFor === 0) this.undoEventually();
        return { held: goneIfOverwritten(error), listeners: 0 };
      },
    );
  }
}

/** A script's "ms until worth retrying", which is negative for never. */
export function delayOf(reply: number): number | undefined {
  return reply < 0 ? undefined : reply + 1;
}

export function isStillHeld(call: Call): Promise<boolean> {
  return call.reply.then((reply) => (reply as number) > 0, goneIfOverwritten);
}

function goneIfOverwritten(error: unknown): false {
  if (error instanceof LockConflictError) return false;
  throw error;
}
