import { randomBytes } from 'node:crypto';
import type { Clock } from '../base/clock.js';
import type { Claim, ClaimSource, LockSource } from './claim.js';
import type { LockKind } from './options.js';
import type { ParkedKind, Parking } from './parking.js';
import type { PresenceStore } from './presence.js';

/** Where a client keeps its locks: Redis, or memory in unit tests. Names are checked before they get here. */
export interface Store {
  /** The clock that its leases run by. */
  readonly clock: Clock;
  readonly presence: PresenceStore;
  lock(kind: LockKind, name: string): LockSource;
  /** Permits of an expirable semaphore that are held like locks. Each attempt carries the `latestTotal`. */
  permit(name: string, latestTotal: () => PermitTotal, weight: number): ClaimSource;
  parking(kind: ParkedKind, name: string, parkedId: string): Parking;
  semaphore(name: string): StoredSemaphore;
  expirableSemaphore(name: string): StoredExpirableSemaphore;
  latch(name: string): StoredLatch;
  /** Rejects unless the store can be used now. */
  ping(): Promise<void>;
  /** Lets changes to counters that are under way finish, until `deadline`. */
  close(deadline: number): Promise<void>;
}

/** The number of permits that one `withPermit` caller gave. */
export interface PermitTotal {
  readonly permits: number;
  /** Attempts set the semaphore's total until one of them is answered. After that they only set a missing one. */
  isStored: boolean;
}

export interface StoredCounter {
  /** Sets the count if there is none. A `timeToLive` of 0 is no expiry. */
  trySet(count: number, timeToLive: number): Promise<boolean>;
  count(): Promise<number>;
  /** As Redis's PTTL. */
  timeToLive(): Promise<number>;
  delete(): Promise<boolean>;
}

export interface StoredPermits extends StoredCounter {
  /** With `onlyIfSet`, answers false for a semaphore that does not exist. */
  add(permits: number, onlyIfSet: boolean): Promise<boolean>;
  /** `Infinity` clears the expiry. */
  expire(timeToLive: number): Promise<boolean>;
}

export interface StoredSemaphore extends StoredPermits {
  sourceOf(permits: number): ClaimSource<Claim>;
  drain(): Promise<number>;
}

export interface PermitsClaim extends Claim {
  readonly ids: readonly string[];
}

export interface StoredExpirableSemaphore extends StoredPermits {
  sourceOf(permits: number): ClaimSource<PermitsClaim>;
  /** All or none. */
  release(ids: readonly string[]): Promise<boolean>;
  acquired(): Promise<number>;
  total(): Promise<number>;
  setTotal(total: number): Promise<void>;
  /** `Infinity` is never. */
  setLease(id: string, lease: number): Promise<boolean>;
  /** As Redis's PTTL, for one permit. */
  lease(id: string): Promise<number>;
}

export interface LatchState {
  readonly isOpen: boolean;
  /** Changes whenever the latch opens or is set. `undefined` if that last happened long ago. */
  readonly round: string | undefined;
}

export interface StoredLatch extends StoredCounter {
  /** Each attempt reads the latch, and is granted if `accepts` takes what it read. */
  newClaim(accepts: (state: LatchState) => boolean): Claim;
  countDown(): Promise<void>;
}

/** Random ids. Those of one `withPermit` call share a stem, which tells a report that they have one holder. */
export function newPermitIds(count: number, shareStem: boolean): string[] {
  const ids = Array.from({ length: count }, () => randomBytes(16).toString('hex'));
  return shareStem ? ids.map((id, i) => (i === 0 ? id : stemOf(ids[0]) + i.toString(16).padStart(8, '0'))) : ids;
}

export const stemOf = (permitId: string) => permitId.slice(0, 24);
