import type { Outcome } from '../contract/claim.js';

/** Messages can be lost, so a queue never goes longer than this without asking. */
export const POLL_INTERVAL = 1000;

const RETRY_DELAY = 100;

/** What a machine can see of its queue, and can have it do. */
export interface Effects {
  readonly count: number;
  readonly attemptsInFlight: number;
  readonly isHeadAsking: boolean;
  /** Somebody is out of time, and it is not yet known whether the name is busy or Redis is down. */
  readonly hasOverdue: boolean;
  readonly pollInterval: number;
  /** Makes an attempt for the first `count` waiters that have none under way. Answers whether any are left. */
  ask(count: number): boolean;
  listen(): void;
  /** Asks Redis whether this client's hold is still there. */
  verifyHold(): void;
  wakeAt(time: number): void;
  /** Nobody waits. */
  rest(): void;
}

/**
 * Decides when a wait queue asks Redis. It does no I/O and reads no clock. Events only change its state, and the queue
 * then calls `advance`, which has all the effects.
 */
export interface Machine {
  readonly state: string;
  /** When it next asks. `Infinity` leaves that to an answer or a message. */
  readonly dueAt: number;
  /** Whether a caller who has just come asks for itself, without waiting for those ahead. */
  letsNewcomerAsk(willWait: boolean): boolean;
  answered(outcome: Outcome, sentAt: number, time: number): void;
  /** An attempt may succeed from `time` on. That is not forgotten if an earlier one is then refused. */
  woken(time: number): void;
  advance(time: number): void;
}

/** When to ask again after a refusal. Polls fall on common ticks, so that those of many queues share a batch. */
export function nextTry(time: number, pollInterval: number, retryIn = Infinity): number {
  return Math.min((Math.floor(time / pollInterval) + 1) * pollInterval, time + retryIn);
}

/** When to ask again after a grant that had to be handed back. */
export function nextRetry(time: number): number {
  return time + RETRY_DELAY * (1 + Math.random());
}
