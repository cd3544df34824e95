// Node's timers, on virtual time and about as punctual as the real ones.
import { AsyncResource } from 'node:async_hooks';
import { random } from './random.mjs';
import { PHASE, world } from './world.mjs';

class Timer {
  #process = world.process;
  #context = new AsyncResource('Timer');
  #hasRef = true;
  #event;

  constructor(kind, callback, ms, args) {
    this.kind = kind;
    this.ms = Math.max(Math.floor(ms) || 1, 1);
    this.callback = callback;
    this.args = args;
    this.refresh();
  }

  refresh() {
    const isImmediate = this.kind === 'immediate';
    // Node counts whole milliseconds, so a timer can also be early.
    const wait = isImmediate ? random.spread(0.005, 0.3) : this.ms + random.between(-0.6, 1.2);
    if (this.#event) this.#event.isCancelled = true;
    this.#process.timers.add(this);
    this.#event = world.at(world.now + wait, this.#fire, this.#process, isImmediate ? PHASE.immediates : PHASE.timers);
    return this;
  }

  close() {
    this.#event.isCancelled = true;
    this.#process.timers.delete(this);
  }

  ref() {
    this.#hasRef = true;
    return this;
  }

  unref() {
    this.#hasRef = false;
    return this;
  }

  hasRef() {
    return this.#hasRef;
  }

  #fire = () => {
    if (this.kind === 'interval') this.refresh();
    else this.close();
    this.#context.runInAsyncScope(this.callback, this, ...this.args);
  };
}

const clear = (timer) => void (timer instanceof Timer && timer.close());

export const timers = {
  setTimeout: (callback, ms, ...args) => new Timer('timeout', callback, ms, args),
  setInterval: (callback, ms, ...args) => new Timer('interval', callback, ms, args),
  setImmediate: (callback, ...args) => new Timer('immediate', callback, 0, args),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

export const promisedTimers = {
  setTimeout: (ms, value) => new Promise((resolve) => timers.setTimeout(resolve, ms, value)),
  setImmediate: (value) => new Promise((resolve) => timers.setImmediate(resolve, value)),
};

export const sleep = (ms) => (ms < 1 ? promisedTimers.setImmediate() : promisedTimers.setTimeout(ms));
