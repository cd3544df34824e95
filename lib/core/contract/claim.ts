/** What the core asks of a kind of lock. A claim makes single requests; loops and timers are the core's. */

import { isOutage, type RedisUnavailableError } from './errors.js';

/** How an attempt ended. `retryIn` is when the obstacle will end by itself, which no message announces. */
export type Outcome =
  // The lease counts from `sentAt`, which is given if the request may have queued in this process.
  // With `leavesNoRoom`, the callers behind need not ask until they are woken.
  | { readonly is: 'granted'; readonly sentAt?: number; readonly token?: number; readonly leavesNoRoom?: boolean }
  // A grant that cannot be trusted. Whoever made the attempt must abandon the claim.
  | { readonly is: 'handed-back'; readonly why: 'late' | 'no-replica' }
  | { readonly is: 'refused'; readonly holder?: string; readonly retryIn?: number }
  // Nobody holds it, but somebody else goes first. Within `backOff`, not even a message is a reason to ask again.
  | { readonly is: 'not-our-turn'; readonly retryIn?: number; readonly backOff?: number }
  // Its caller no longer wants a grant, so this says nothing of the name.
  | { readonly is: 'not-needed' }
  | { readonly is: 'outage'; readonly error: RedisUnavailableError };

export const NOT_NEEDED: Outcome = { is: 'not-needed' };

/** For an attempt whose request failed. Any error but an outage is final, and is thrown again. */
export function outageOf(error: unknown): Outcome {
  if (isOutage(error)) return { is: 'outage', error };
  throw error;
}

export interface Released {
  /** False if the hold was already gone. */
  readonly held: boolean;
  /** How many clients heard the release and will race for the lock. 0 if a queue decides who is next. */
  readonly listeners: number;
  /** What an attempt would be told now, if the release has already found that out for the callers behind. */
  readonly next?: Outcome;
}

/** `text` is what a message said. */
export type Wake = (cause: 'message' | 'subscribed', text?: string) => void;

/** One caller's bid under one id. Any of its requests may reach the server twice, or late. */
export interface Claim {
  /** The share of a lease to write off for servers' clocks running at different rates. */
  readonly drift?: number;
  /**
   * `willWait` says that the caller will ask again, so a place in a queue is worth taking. `isLastTry` says that a
   * caller in its wait queue is out of time, and must not be told that a free name is busy.
   */
  attempt(lease: number, willWait: boolean, isLastTry?: boolean): Promise<Outcome>;
  /** The caller has gone, so an attempt that has not left this process need not. */
  withdraw?(): void;
  /** Calls `wake` once listening has begun, and whenever an attempt may now succeed. Returns a way to stop. */
  watch(wake: Wake): () => void;
  /**
   * After an attempt failed in an outage: calls `retry` once, when the server is worth asking again. Returns a way
   * to cancel. Without it, the caller asks again on a timer of its own.
   */
  whenReachable?(retry: () => void): () => void;
  /** Undoes whatever the attempts left behind. The claim is not used again. */
  abandon(): Promise<void>;
}

/** A claim to something that is held, kept alive and released. */
export interface HoldClaim extends Claim {
  /** The id under which the store lists the holder, if operators can see one. */
  readonly storedId?: string;
  /** As of its latest renewal, it lives on but no longer keeps anyone out. */
  readonly isOvertaken?: boolean;
  /** Leaves at least `lease`, or answers false if the hold is gone. A store with no I/O answers synchronously. */
  renew(lease: number): boolean | Promise<boolean>;
  /** Others stay out for `keepFor` longer. `rejoin` says that this client has more callers. The claim is not used again. */
  release(keepFor: number, rejoin?: boolean): Promise<Released>;
  /** Write locks only: turns the hold into a read hold, or answers false if it is gone. */
  downgrade?(): Promise<boolean>;
}

export interface LockState {
  readonly locked: boolean;
  /** As Redis's PTTL: -2 for no key, -1 for no expiry. */
  readonly timeToLive: number;
  /** The id of one of its holders. */
  readonly holder?: string;
}

/** One wait queue's callers, as its place sees them. */
export interface Callers {
  readonly count: number;
  readonly attemptsInFlight: number;
  /** Has the first of them ask again within `ms`. */
  wake(ms: number): void;
  /** Has each of them ask again, once the attempt that is being answered has ended. */
  askAll(): void;
}

/** Where one wait queue stands among other processes, and how it hears that it should ask again. */
export interface Place {
  /** Other processes want the name too. */
  readonly isContended: boolean;
  /** The store has confirmed its subscriptions. */
  readonly isListening: boolean;
  /** The callers are going to sleep, with this claim first among them. */
  listen(head: Claim): void;
  /** Nobody waits, though somebody may again soon. Gives the request that says so, if one is needed. */
  leave(): Promise<void> | undefined;
  /** Stops listening. The place can be used again. */
  close(): void;
}

export interface ClaimSource<C extends Claim = HoldClaim> {
  /** Without it, a wait queue listens with its first claim's `watch`. */
  newPlace?(callers: Callers): Place;
  /** `place` is that of the caller's wait queue, and so was made by a source of the same sort. */
  newClaim(place?: Place): C;
}

/** One named lock in a store. */
export interface LockSource extends ClaimSource {
  inspect(): Promise<LockState>;
  forceUnlock(): Promise<boolean>;
}
