/** What the core asks of a kind of lock. A claim makes single requests; loops and timers are the core's. */

import { isOutage, type RedisUnavailableError } from './errors.js';

/** How an attempt ended. `retryIn` is when the obstacle will end by itself, which no message announces. */
export type Outcome =
  // The lease counts from `sentAt`, which is given if the request may have queued in this process.
  | { readonly is: 'granted'; readonly sentAt?: number; readonly token?: number }
  // A grant that cannot be trusted. Whoever made the attempt must abandon the claim.
  | { readonly is: 'handed-back'; readonly why: 'late' | 'no-replica' }
  | { readonly is: 'refused'; readonly holder?: string; readonly retryIn?: number; readonly queued?: Queued }
  // Nobody holds it, but somebody else goes first.
  | { readonly is: 'not-our-turn'; readonly retryIn?: number; readonly queued?: Queued }
  // Its caller no longer wants a grant, so this says nothing of the name.
  | { readonly is: 'not-needed' }
  | { readonly is: 'outage'; readonly error: RedisUnavailableError };

export type Granted = Extract<Outcome, { is: 'granted' }>;

export const NOT_NEEDED: Outcome = { is: 'not-needed' };

/** For an attempt whose request failed. Any error but an outage is final, and is thrown again. */
export function outageOf(error: unknown): Outcome {
  if (isOutage(error)) return { is: 'outage', error };
  throw error;
}

/** The client has a place in the name's queue of processes, which decides whose turn it is to ask. */
export interface Queued {
  readonly turns: Turns;
  readonly behind:
    | 'turn' // The lock is free, and another client has been called to take it.
    | 'holder' // A holder whose release calls the next client.
    | 'outsider'; // A holder that knows nothing of the queue, such as Java, and only announces its release.
}

/** One client's side of that queue. */
export interface Turns {
  /** Calls `wake` once listening has begun, and then with how soon the client's turn may come. Returns a way to stop. */
  watch(wake: (ms?: number) => void): () => void;
  /** Gives up any place or turn, and has the next in the queue watch over a turn that is under way. */
  leave(): Promise<void>;
}

export interface Released {
  /** False if the hold was already gone. */
  readonly held: boolean;
  /** How many clients heard the release and will race for the lock. 0 if a queue decides who is next. */
  readonly listeners: number;
  /** Set if another client has been called, and the releaser has not joined the queue. */
  readonly calledNext?: Turns;
  /** These two are as in a refusal, for a releaser that has joined the back of the queue. */
  readonly queued?: Queued;
  readonly retryIn?: number;
}

/** `text` is what a message said. */
export type Wake = (cause: 'message' | 'subscribed', text?: string) => void;

/** One caller's bid under one id. Any of its requests may reach the server twice, or late. */
export interface Claim {
  /** The share of a lease to write off for servers' clocks running at different rates. */
  readonly drift?: number;
  /**
   * `willWait` says that the caller will ask again, so a place in a queue is worth taking. `timesPassedOver` is how
   * often this client has seen the name go to somebody else since it last had it.
   */
  attempt(lease: number, willWait: boolean, timesPassedOver?: number): Promise<Outcome>;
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

export interface ClaimSource<C extends Claim = HoldClaim> {
  newClaim(): C;
}

/** One named lock in a store. */
export interface LockSource extends ClaimSource {
  inspect(): Promise<LockState>;
  forceUnlock(): Promise<boolean>;
}
