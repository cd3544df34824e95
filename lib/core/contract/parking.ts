import type { Claim, HoldClaim, Outcome } from './claim.js';

export type ParkedKind = 'plain' | 'fenced';

export type ParkedOutcome = Extract<Outcome, { is: 'granted' | 'handed-back' }>;

/** A plain or fenced lock's place between two holders, under an id that no process renews. */
export interface Parking {
  /** Moves the claim's hold to the parked id, for exactly `lease`. `undefined` if the hold is gone. */
  park(claim: HoldClaim, lease: number, label: string | undefined): Promise<ParkedOutcome | undefined>;
  /** Frees the lock after a `park` that failed, whichever of the two ids holds it. */
  giveBack(claim: HoldClaim): Promise<void>;
  /**
   * A bid to move the hold to a new holder. If nothing is parked its attempt rejects with `whenGone()`. Abandoning it
   * parks the lock again, for the time that it had left.
   */
  newClaim(whenGone: () => Error): HoldClaim;
  /** A bid to leave at least its lease on the parked lock. It fails in the same way, and has nothing to undo. */
  newRenewal(whenGone: () => Error): Claim;
}
