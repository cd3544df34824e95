import type { Callers, Claim, Place } from '../core/contract/claim.js';

/**
 * One place among processes for a run of bids. A wait queue gives up its place with its last caller, and a flight would
 * then go to the back whenever its bidder left.
 */
export class LastingPlace implements Place {
  /** There is nothing to linger for: the next run has another place. */
  readonly isContended = false;
  readonly inner: Place;
  private callers!: Callers;
  private isOver = false;

  constructor(newPlace: (callers: Callers) => Place) {
    const current = () => this.callers;
    this.inner = newPlace({
      get count() {
        return current().count;
      },
      get attemptsInFlight() {
        return current().attemptsInFlight;
      },
      wake: (ms) => current().wake(ms),
      askAll: () => current().askAll(),
    });
  }

  get isListening(): boolean {
    return this.inner.isListening;
  }

  passTo(callers: Callers): Place {
    this.callers = callers;
    return this;
  }

  listen(head: Claim): void {
    this.inner.listen(head);
  }

  /** The run is over. A queue whose attempt is still under way leaves again when that is answered. */
  end(): Promise<void> | undefined {
    this.isOver = true;
    const leaving = this.leave();
    this.close();
    return leaving;
  }

  leave(): Promise<void> | undefined {
    return this.isOver ? this.inner.leave() : undefined;
  }

  close(): void {
    if (this.isOver) this.inner.close();
  }
}
