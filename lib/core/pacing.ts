import { now } from './clock.js';

/** How long a process may keep a contended lock to itself before others go first. */
const SLICE = 5;
const LONGEST_STAND_BACK = 50;
/** Messages can be lost, so a line never goes longer than this without asking. */
export const POLL_INTERVAL = 1000;
const OUTAGE_RETRY = 100;

/** Decides when a line next asks Redis, and how it shares a busy lock with other processes. */
export class Pacing {
  askAt = 0;
  private sliceEndsAt: number | undefined;
  /** Releases by other processes to let pass before competing again. */
  private releasesToSkip = 0;

  /** From here on `askAt` records whether a message came in while the answer was on its way. */
  asked(): void {
    this.askAt = Infinity;
    this.releasesToSkip = 0;
  }

  askNow(): void {
    this.askAt = 0;
  }

  granted(): void {
    this.askAt = 0;
    this.sliceEndsAt ??= now() + SLICE;
  }

  refused(retryIn = POLL_INTERVAL): void {
    const time = now();
    // Polls fall on common ticks, so that those of many lines share a batch.
    const nextPoll = (Math.floor(time / POLL_INTERVAL) + 1) * POLL_INTERVAL;
    this.askAt = Math.min(this.askAt, nextPoll, time + retryIn);
    this.sliceEndsAt = undefined;
  }

  failed(): void {
    this.askAt = now() + OUTAGE_RETRY * (1 + Math.random());
  }

  woken(byMessage: boolean): void {
    if (byMessage && this.releasesToSkip > 0) this.releasesToSkip--;
    if (this.releasesToSkip === 0) this.askAt = 0;
  }

  isWithinSlice(): boolean {
    return now() < (this.sliceEndsAt ?? 0);
  }

  /** After a full slice, each process that heard the release gets one before this process asks again. */
  released(listeners: number): void {
    this.askAt = 0;
    if (this.isWithinSlice()) return;
    this.sliceEndsAt = undefined;
    this.releasesToSkip = listeners;
    if (listeners > 0) this.askAt = now() + Math.min(listeners * 2 * SLICE, LONGEST_STAND_BACK);
  }
}
