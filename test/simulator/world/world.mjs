// Virtual time. An event belongs to one simulated process, and so do the promise callbacks that follow it.
import { EventHeap } from './heap.mjs';

/** The wall clock when a run begins, in milliseconds. */
export const EPOCH = 1.8e12;
/** The parts of Node's event loop, in order. */
export const PHASE = { timers: 0, io: 1, immediates: 2 };

const MOST_EVENTS = 2_000_000;
const BATCH = 64;
const realImmediate = setImmediate;

class World {
  constructor() {
    this.reset();
  }

  /** `lines` collects the trace, if one is wanted. */
  reset(lines) {
    this.now = 0;
    /** The process whose code is running. */
    this.process = undefined;
    this.events = 0;
    this.heap = new EventHeap();
    this.lines = lines;
    this.violation = undefined;
    this.isOver = false;
  }

  /** With no `process` it is an event of the network, the server or the checks, and must not start a promise. */
  at(time, action, process = undefined, phase = PHASE.io) {
    return this.heap.push({ time, action, process, phase, order: 0, isCancelled: false });
  }

  after(ms, action) {
    return this.at(this.now + ms, action);
  }

  trace(who, what) {
    this.lines?.push(`${this.now.toFixed(2).padStart(9)}  ${who.padEnd(7)} ${what}`);
  }

  /** Ends the run, since whatever followed would only be a consequence. */
  fail(invariant, detail) {
    if (this.isOver) return;
    this.trace('BROKEN', `${invariant}: ${detail}`);
    this.violation = { invariant, detail, time: this.now };
    this.isOver = true;
  }

  /** Node empties its tick and promise queues between two immediates, so each process's event gets one. */
  run() {
    return new Promise((resolve) => {
      let pending = 0;
      const step = () => {
        try {
          this.#step();
        } catch (error) {
          // It is reported as Node would report it, and the run still comes to its end.
          process.emit('uncaughtException', error);
        }
        if (--pending > 0) return;
        if (this.isOver) resolve();
        else refill();
      };
      const refill = () => {
        for (; pending < BATCH; pending++) realImmediate(step);
      };
      refill();
    });
  }

  /** Runs events up to and including the next that belongs to a process. */
  #step() {
    while (!this.isOver) {
      const event = this.heap.pop();
      const { process } = event;
      if (event.isCancelled || process?.isDead) continue;
      if (process?.isPaused) {
        process.backlog.push(event);
        continue;
      }
      this.now = Math.max(this.now, event.time);
      this.process = process;
      if (++this.events > MOST_EVENTS) this.fail('every call ends', `still busy after ${MOST_EVENTS} events`);
      event.action();
      if (process) return;
    }
  }
}

export const world = new World();
