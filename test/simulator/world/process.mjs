import { random } from './random.mjs';
import { world } from './world.mjs';

/** How far a monotonic clock's rate may be from true. */
export const CLOCK_ERROR = 1e-4;

/** One Node process, as far as the library can tell: its own clock, timers and sockets. */
export class SimulatedProcess {
  timers = new Set();
  sockets = new Set();
  /** Events that came due during a pause. */
  backlog = [];
  isPaused = false;
  isDead = false;
  /** When its latest pause ended, or will end. */
  pausedUntil = -Infinity;
  /** Until when its bytes are held up, in each direction. */
  cutOffUntil = { up: 0, down: 0 };
  #clockOffset = random.between(0, 10_000);
  #clockRate = 1 + random.between(-CLOCK_ERROR, CLOCK_ERROR);

  /** `latency` is one way. */
  constructor(pid, latency, network) {
    Object.assign(this, { pid, latency, network, name: `p${pid}` });
  }

  readClock() {
    return world.now * this.#clockRate + this.#clockOffset;
  }

  run(action) {
    world.at(world.now, action, this);
  }

  wasPausedSince(time) {
    return this.isPaused || this.pausedUntil >= time;
  }

  pause(ms) {
    if (this.isPaused) return;
    this.isPaused = true;
    this.pausedUntil = world.now + ms;
    const { time } = world.after(ms, () => {
      this.isPaused = false;
      // A loop may have stopped in any phase, and goes on from there.
      const shift = random.integer(0, 2);
      const backlog = this.backlog.splice(0).sort((a, b) => ((a.phase + shift) % 3) - ((b.phase + shift) % 3));
      for (const event of backlog) world.heap.push(Object.assign(event, { time }));
    });
  }

  kill() {
    this.isDead = true;
    for (const socket of this.sockets) socket.hangUp();
  }
}
