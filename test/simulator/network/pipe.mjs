import { random } from '../world/random.mjs';
import { world } from '../world/world.mjs';

/** The longest that TCP takes to send again once a partition has healed. */
export const RETRANSMIT = 300;

/** One direction of a connection. What is put in comes out later, and in order. */
export class Pipe {
  #queue = [];
  #lastArrival = 0;

  constructor(process, direction) {
    Object.assign(this, { process, direction });
  }

  put(arrive, extraDelay = 0) {
    const { process, direction } = this;
    const healsAt = process.cutOffUntil[direction];
    const leavesAt = healsAt > world.now ? healsAt + random.spread(0.01, RETRANSMIT) : world.now;
    const delay = process.latency * random.between(0.8, 1.3) + process.network.spike(process) + extraDelay;
    this.#lastArrival = Math.max(this.#lastArrival, leavesAt + delay);
    this.#queue.push(arrive);
    world.at(this.#lastArrival, this.#deliver, direction === 'down' ? process : undefined);
  }

  #deliver = () => this.#queue.shift()();
}
