import type { Outcome } from '../contract/claim.js';
import type { Sharing } from '../contract/kinds.js';
import { type Effects, type Machine, nextRetry, nextTry } from './machine.js';

/** More would only wait for room on the connection, and be wasted if the name is taken meanwhile. */
const LARGEST_ROUND = 1024;

type State =
  | 'open' // Nothing is known to be in the way, so each caller asks as it comes.
  | 'blocked' // The head asks for all, at `dueAt` or on a message.
  | 'draining' // The head got in, and those behind it ask in rounds.
  | 'recovering'; // Until Redis is worth asking again.

/** For a name that several callers may be asking for at once. */
export class SharedMachine implements Machine {
  state: State = 'open';
  dueAt = Infinity;
  /** How many asked in the latest round. */
  private round = 1;

  constructor(
    private readonly queue: Effects,
    private readonly sharing: Exclude<Sharing, 'exclusive'>,
  ) {}

  letsNewcomerAsk(willWait: boolean): boolean {
    return this.state === 'open' || this.sharing === 'in-order' || !willWait;
  }

  answered(outcome: Outcome, _sentAt: number, time: number): void {
    switch (outcome.is) {
      case 'granted':
        if (outcome.leavesNoRoom) this.block(time);
        else if (this.state !== 'open') this.state = 'draining';
        return;
      case 'refused':
      case 'not-our-turn':
        return this.block(time, outcome.retryIn);
      case 'handed-back':
        return this.become('recovering', nextRetry(time));
      case 'outage':
        return this.become('recovering', Infinity);
      case 'not-needed':
        return this.become(this.state === 'open' ? 'draining' : this.state, -Infinity);
    }
  }

  woken(time: number): void {
    this.dueAt = Math.min(this.dueAt, time);
  }

  advance(time: number): void {
    const { queue, state } = this;
    if (queue.count === 0) {
      this.become('open', Infinity);
      if (queue.attemptsInFlight === 0) queue.rest();
    } else if (state === 'draining') {
      this.drain();
    } else if (state !== 'open' && !queue.isHeadAsking) {
      this.askOrSleep(time);
    }
  }

  /** Each round begins before the last has ended, so that readers keep the lock until all of them are in. */
  private drain(): void {
    if (this.queue.attemptsInFlight > this.round / 2) return;
    this.round = this.sharing === 'together' ? LARGEST_ROUND : Math.min(2 * this.round, LARGEST_ROUND);
    if (!this.queue.ask(this.round)) this.state = 'open';
  }

  private askOrSleep(time: number): void {
    const { queue } = this;
    if (this.dueAt <= time || queue.hasOverdue) {
      this.dueAt = Infinity;
      this.round = 1;
      queue.ask(1);
      return;
    }
    if (this.state === 'blocked') queue.listen();
    queue.wakeAt(this.dueAt);
  }

  private block(time: number, retryIn?: number): void {
    this.become('blocked', Math.min(this.dueAt, nextTry(time, this.queue.pollInterval, retryIn)));
  }

  private become(state: State, dueAt: number): void {
    this.state = state;
    this.dueAt = dueAt;
  }
}
