import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import { callBlank } from './blank-context.js';

const LONGEST_TIMER = 2 ** 31 - 1;

/** A timer of up to this length is cheap to set and clear again and again. */
export const SHORT_TIMER = 1000;

/** Where a client's time comes from. */
export interface Clock {
  /** Monotonic milliseconds: a change of the wall clock moves no deadline. */
  now(this: void): number;
  /** The timer belongs to no caller's async context, since most serve many callers. */
  setTimeout<Argument>(callback: (argument: Argument) => void, ms: number, argument: Argument): NodeJS.Timeout;
  /** `ms` is what it was set for. */
  clearTimeout(timer: NodeJS.Timeout | undefined, ms?: number): void;
}

/** From Node's own modules, which a test's fake timers leave alone: Redis's time goes on whatever a test pretends. */
export const systemClock: Clock = {
  now: () => performance.now(),
  setTimeout: (callback, ms, argument) => callBlank(setTimeout<[typeof argument]>, undefined, callback, ms, argument),
  // Node has a list of timers for each length, which is slow to make. After an unref it keeps the list for that long.
  clearTimeout: (timer, ms = Infinity) => clearTimeout(ms <= SHORT_TIMER ? timer?.unref() : timer),
};

export const { now } = systemClock;

/** A timer set by the monotonic clock. Unlike a bare one, it never rings early. */
export class Alarm {
  private timer: NodeJS.Timeout | undefined;
  private length = 0;
  private dueAt = Infinity;

  constructor(
    private readonly ring: () => void,
    private readonly clock = systemClock,
  ) {}

  get isSet(): boolean {
    return this.timer !== undefined;
  }

  /** Rings at `time`, unless it is already set to ring sooner. */
  ringBy(time: number): void {
    if (time >= this.dueAt) return;
    const { clock } = this;
    this.cancel();
    this.dueAt = time;
    this.length = Math.min(Math.ceil(Math.max(time - clock.now(), 1)), LONGEST_TIMER);
    this.timer = clock.setTimeout(Alarm.fire, this.length, this);
  }

  cancel(): void {
    this.clock.clearTimeout(this.timer, this.length);
    this.timer = undefined;
    this.dueAt = Infinity;
  }

  private static fire(this: void, alarm: Alarm): void {
    const { dueAt } = alarm;
    alarm.cancel();
    if (alarm.clock.now() < dueAt) alarm.ringBy(dueAt);
    else alarm.ring();
  }
}

/** Resolves at `time`, or sooner if `signal` aborts meanwhile. */
export function sleepUntil(time: number, clock: Clock, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      alarm.cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const alarm = new Alarm(wake, clock);
    alarm.ringBy(time);
    signal?.addEventListener('abort', wake);
  });
}
