import { random } from '../world/random.mjs';
import { world } from '../world/world.mjs';

/** A replica holds no data here. It is only the time by which it has each write. */
export class Replica {
  stalledUntil = 0;
  /** When it has everything that has been written so far. */
  caughtUpAt = 0;
  #lag = random.spread(0.2, 5);

  noteWrite() {
    this.caughtUpAt = Math.max(this.caughtUpAt, this.stalledUntil, world.now + this.#lag * random.between(0.5, 1.5));
    return this.caughtUpAt;
  }
}
