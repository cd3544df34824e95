/** What single flight asks of a store. Times are the store's own, and are only compared with each other. */
import type { Outcome, HoldClaim } from '../core/contract/claim.js';

/** A result is kept at least this long, however short its `ttl`, so that a waiter who missed the message finds it. */
export const SHORTEST_KEEP = 3000;

/** An attempt's answer once its caller has left with a result. A refusal would make the rest of the queue wait. */
export const SERVED: Outcome = { is: 'granted' };

export interface StoredResult {
  /** The id of the load that made it. */
  readonly id: string;
  readonly state:
    | 'usable'
    | 'due' // Usable, but stale, and nobody is refreshing it.
    | 'expired'; // Only for callers who were waiting when it was stored.
  readonly storedAt: number;
  /** `undefined` if the result is `undefined`. */
  readonly text: string | undefined;
}

/** Such a result is kept exactly as long as it is fresh, so reading it takes no clock. */
export const isKeptOnlyWhileFresh = (ttl: number, staleFor = 0) => staleFor === 0 && ttl >= SHORTEST_KEEP;

export interface Reading {
  /** `undefined` if the read needed no clock. */
  readonly time: number | undefined;
  /** Never an expired one. */
  readonly result: StoredResult | undefined;
}

/** When an attempt takes the lock. */
export type Query =
  // If there is no result. An expired one counts if it was stored from `since` on, and the `unusable` one never does.
  | { readonly to: 'load'; readonly since: number; readonly unusable: string }
  // If this result is still there, and still due.
  | { readonly to: 'refresh'; readonly id: string };

/** The caller behind a claim. A claim's attempts come one at a time. */
export interface Bidder {
  /** Called just before each attempt is sent. */
  nextQuery(): Query;
  /** The attempt found a result. False if the caller cannot use it, and the attempt is then made again. */
  onResult(result: StoredResult): boolean;
  /** The attempt found no result, and this load running. */
  onOtherLoad(id: string, time: number): void;
  onOutage(): void;
}

/** What a load leaves behind when it releases its lock. */
export type LoadEnding =
  | { readonly is: 'result'; readonly text: string | undefined; readonly ttl: number; readonly staleFor: number }
  // No refresh is due for this long.
  | { readonly is: 'pause'; readonly ms: number };

/** A claim to the right to load. A `forget` frees its lock, but it goes on renewing and releases without an error. */
export interface LoadClaim extends HoldClaim {
  readonly id: string;
  ending: LoadEnding | undefined;
  /** The store has accepted its result: the lock was held from before the load until then, with no `forget`. */
  readonly isStored: boolean;
}

/** One name's result and lock. */
export interface FlightSource {
  /**
   * Fails at once in an outage. Riding that out is the wait loop's job. `expectsFresh` says that the result is likely
   * to be one that `isKeptOnlyWhileFresh`, and changes only the cost.
   */
  read(expectsFresh: boolean): Promise<Reading>;
  newClaim(bidder: Bidder): LoadClaim;
  forget(): Promise<void>;
  /** True from `noteOutage` until the name's server answers again. */
  readonly isKnownDown: boolean;
  noteOutage(): void;
}

export interface FlightStore {
  flight(name: string): FlightSource;
}
