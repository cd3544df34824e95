/** What single flight asks of a store. */
import type { Callers, HoldClaim, Outcome, Place, Released } from '../core/contract/claim.js';
import type { RedisUnavailableError } from '../core/contract/errors.js';

/** A result is kept at least this long, however short its `ttl`, so that a waiter who missed the message finds it. */
export const SHORTEST_KEEP = 3000;

export interface StoredResult {
  /** The id of the load that made it. */
  readonly id: string;
  readonly state:
    | 'usable'
    | 'due' // Usable, but stale, and nobody is refreshing it.
    | 'expired'; // Only for callers who were waiting when it was stored.
  /** `undefined` if the result is `undefined`. */
  readonly text: string | undefined;
}

export interface NewResult {
  readonly text: string | undefined;
  readonly ttl: number;
  readonly staleFor: number;
}

/** When an attempt takes the lock. */
export type Query =
  // If there is no result, or only this one.
  | { readonly to: 'load'; readonly unusable: string }
  // If this result is still there, and still due.
  | { readonly to: 'refresh'; readonly id: string };

/** One attempt of a claim. */
export interface Attempt {
  readonly query: Query;
  /** Called before the core hears of it. With a `result`, the lock was not needed. */
  onAnswer?(outcome: Outcome, result?: StoredResult): void;
}

export interface Stored extends Released {
  /** The lock was held from before the load until the store took its result, with no `forget`. */
  readonly isAccepted: boolean;
}

/** A claim to the right to load. A `forget` frees its lock, but it goes on renewing and releases without an error. */
export interface LoadClaim extends HoldClaim {
  readonly id: string;
  /** No refresh is due for this long after its release. */
  pause: number;
  /** Whether it still has the lock that it was granted, which shows that no `forget` has come since. */
  isCurrent(): Promise<boolean>;
  /** Stores and releases in one step, which is safe to repeat. */
  store(result: NewResult): Promise<Stored>;
}

/** One name's result and lock. */
export interface FlightSource {
  /**
   * Fails at once in an outage. Riding that out is the wait loop's job. `expectsFresh` says that the result is likely
   * to be kept only for as long as it is fresh, and changes only the cost. An expired one may come without its text.
   */
  read(expectsFresh: boolean): Promise<StoredResult | undefined>;
  /** Without it, processes take no turns. */
  newPlace?(callers: Callers): Place;
  /** `nextAttempt` is called before each attempt is sent. */
  newClaim(nextAttempt: () => Attempt, place?: Place): LoadClaim;
  forget(): Promise<void>;
  /** Set from `noteOutage` until the name's server answers again. */
  readonly knownOutage?: RedisUnavailableError;
  noteOutage?(error: RedisUnavailableError): void;
}

export interface FlightStore {
  flight(name: string): FlightSource;
}
