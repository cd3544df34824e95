import type { Hold } from './hold.js';
import { isSameLock, type Target } from './target.js';
import { Busy } from './waiter.js';

interface AnyWaiter {
  readonly outcome: Promise<unknown>;
  resolve(outcome: Busy): void;
}

/** What `runAsOwner` has taken with a bare `lock()`, and what its branches are waiting for. */
export class Owner {
  private readonly holds = new Set<Hold>();
  private readonly waiting = new Map<AnyWaiter, Target>();

  /** Oldest first. */
  holdsOn(target: Target): Hold[] {
    return [...this.holds].filter((hold) => isSameLock(hold.target, target));
  }

  add(hold: Hold): void {
    this.holds.add(hold);
    hold.owner = this;
    // Its other branches are now waiting for their own lock. Ending their waits sends them back to re-enter it.
    for (const [waiter, target] of this.waiting) {
      if (isSameLock(target, hold.target)) waiter.resolve(Busy.locally(target.name));
    }
  }

  remove(hold: Hold): void {
    this.holds.delete(hold);
  }

  track(waiter: AnyWaiter, target: Target): void {
    const forget = () => this.waiting.delete(waiter);
    this.waiting.set(waiter, target);
    waiter.outcome.then(forget, forget);
  }
}
