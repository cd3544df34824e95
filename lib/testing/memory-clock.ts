import { runBlank } from '../core/base/blank-context.js';
import type { Clock } from '../core/base/clock.js';

/** Looks up the globals on every call, so that a test's fake timers move in-memory locks. */
export const fakeableClock: Clock = {
  now: () => performance.now(),
  setTimeout: (callback, ms, argument) => runBlank(() => setTimeout(callback, ms, argument)),
  clearTimeout: (timer) => clearTimeout(timer),
};

export const { now } = fakeableClock;
