// Time that passes only when there is nothing else to do, so that a test is quick and the machine's load cannot sway it.
// It stands in for the global timers, which in-memory locks use. Those of `node:timers` stay real.
import { AsyncResource } from 'node:async_hooks';
import { nextTurn, time } from './wait.mjs';

const LONGEST_TEST = 600_000;
/** Code that never rests still sees a millisecond pass after this many turns of the event loop. */
const TURNS_PER_MS = 20;

class VirtualClock {
  now = 0;
  timers = new Set();
  /** In this turn of the event loop. */
  reads = 0;

  constructor(mostReads) {
    this.mostReads = mostReads;
  }

  read = () => {
    if (++this.reads > this.mostReads) throw new Error('A loop is waiting for time to pass, and never yields');
    return this.now;
  };

  /** As in Node, the callback runs in the async context that set it. */
  setTimeout = (callback, ms, ...args) => {
    const ring = AsyncResource.bind(() => callback(...args));
    const timer = { dueAt: this.now + Math.max(ms || 0, 1), ring, ref: () => timer, unref: () => timer };
    this.timers.add(timer);
    return timer;
  };

  setInterval = (callback, ms, ...args) => {
    const repeat = () => {
      timer.dueAt = this.now + Math.max(ms, 1);
      this.timers.add(timer);
      callback(...args);
    };
    const timer = this.setTimeout(repeat, ms);
    return timer;
  };

  /** Ends after the other timers of its last moment, even those that were set meanwhile. */
  sleep = (ms) =>
    new Promise((resolve) => {
      const timer = this.setTimeout(() => {
        const isLast = ![...this.timers].some(({ dueAt, isSleep }) => dueAt <= this.now && !isSleep);
        if (isLast) resolve();
        else this.timers.add(timer);
      }, ms);
      timer.isSleep = true;
    });

  abortAfter = (ms) => {
    const controller = new AbortController();
    this.setTimeout(() => controller.abort(new DOMException('The operation timed out', 'TimeoutError')), ms);
    return controller.signal;
  };

  /** Rings the next timer, if it is due by `limit`. */
  advance(limit) {
    this.reads = 0;
    let next;
    for (const timer of this.timers) if (timer.dueAt <= limit && timer.dueAt < (next?.dueAt ?? Infinity)) next = timer;
    this.now = Math.max(this.now, next?.dueAt ?? limit);
    this.timers.delete(next);
    next?.ring();
  }

  /** Returns a way to put the real time back. */
  install() {
    const { clearTimeout } = globalThis;
    const clear = (timer) => (timer?.ring ? this.timers.delete(timer) : clearTimeout(timer));
    const stubs = [
      [globalThis, 'setTimeout', this.setTimeout],
      [globalThis, 'clearTimeout', clear],
      [globalThis, 'setInterval', this.setInterval],
      [globalThis, 'clearInterval', clear],
      [globalThis, 'performance', { now: this.read }],
      [AbortSignal, 'timeout', this.abortAfter],
      [time, 'sleep', this.sleep],
      [time, 'block', (ms) => (this.now += ms)],
    ];
    const restorers = stubs.map(([object, key, stub]) => {
      const real = object[key];
      object[key] = stub;
      return () => (object[key] = real);
    });
    return () => restorers.forEach((restore) => restore());
  }
}

let current;

/** How many timers are set, in the test that is running. */
export const countTimers = () => current.timers.size;

/** Runs `body` on a clock of its own, which starts at 0. Only one may run at a time. */
export async function onVirtualTime(body, { mostReads = Infinity } = {}) {
  const clock = (current = new VirtualClock(mostReads));
  const uninstall = clock.install();
  let isRunning = true;
  const result = (async () => body())();
  const stop = () => (isRunning = false);
  result.then(stop, stop);
  try {
    for (let turn = 1; await nextTurn().then(() => isRunning); turn++) {
      if (clock.now >= LONGEST_TEST) throw new Error(`Still waiting after ${LONGEST_TEST} ms of virtual time`);
      const isIdle = !process.getActiveResourcesInfo().includes('Immediate');
      if (isIdle) turn = 0;
      clock.advance(isIdle ? LONGEST_TEST : clock.now + (turn % TURNS_PER_MS === 0 ? 1 : 0));
    }
    return await result;
  } finally {
    uninstall();
  }
}

/** Declares a small test on virtual time. A loop that spins fails it at once, which spares a mutant its timeout. */
export const virtualTest = (title, body) => globalThis.it(title, () => onVirtualTime(body, { mostReads: 2000 }));
