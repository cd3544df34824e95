import type { Outcome, Released } from '../contract/claim.js';
import { type Effects, type Machine, nextRetry, nextTry } from './machine.js';
import { SLICE, Slice } from './slice.js';

type State =
  | 'idle' // Nobody waits.
  | 'asking' // The head has an attempt under way.
  | 'sleeping' // Until `dueAt`, or a message.
  | 'recovering' // Until Redis is worth asking again.
  | 'held' // By a caller of this client. `dueAt` is when to verify that.
  | 'releasing';

/** For a name that one caller has at a time. Only the head asks, and only while no caller of this client holds it. */
export class ExclusiveMachine implements Machine {
  state: State = 'idle';
  dueAt = -Infinity;
  private slice: Slice | undefined;
  /** A caller who comes back before this waits, as one that was queued would have. */
  private makesWayUntil = -Infinity;
  private backsOffUntil = -Infinity;

  constructor(private readonly queue: Effects) {}

  letsNewcomerAsk(): boolean {
    return false;
  }

  answered(outcome: Outcome, sentAt: number, time: number): void {
    this.backsOffUntil = outcome.is === 'not-our-turn' && outcome.backOff ? time + outcome.backOff : -Infinity;
    switch (outcome.is) {
      case 'granted':
        this.slice ??= new Slice(time, time - sentAt);
        return this.become('held', Infinity);
      case 'refused':
      case 'not-our-turn':
        this.slice = undefined;
        return this.become('sleeping', Math.min(this.dueAt, nextTry(time, this.queue.pollInterval, outcome.retryIn)));
      case 'handed-back':
        return this.become('recovering', nextRetry(time));
      case 'outage':
        return this.become('recovering', Infinity);
      case 'not-needed':
        return this.become('sleeping', -Infinity);
    }
  }

  woken(time: number): void {
    if (this.state !== 'held') this.dueAt = Math.min(this.dueAt, time);
  }

  /** Whether the hold that is ending may pass straight to the head. */
  allowHandOff(time: number): boolean {
    return (this.slice as Slice).allowHandOff(time);
  }

  releasing(): void {
    this.become('releasing', Infinity);
  }

  /** The hold has been `released`, or else lost. */
  vacated(released: Released | undefined, time: number): void {
    if (released?.next) return this.answered(released.next, time, time);
    if (this.slice?.isOver(time)) {
      this.slice = undefined;
      // Those who take no place in the queue of processes, such as Java, need a moment to race for the lock.
      if (released?.listeners) this.makesWayUntil = time + SLICE;
    }
    this.become('sleeping', this.makesWayUntil);
  }

  advance(time: number): void {
    const { queue, state } = this;
    if (state === 'asking') return;
    if (queue.count === 0) {
      if (state === 'held') this.dueAt = Infinity;
      else if (state !== 'releasing') this.become('idle', this.makesWayUntil);
      queue.rest();
    } else if (state === 'held') {
      this.watchHolder(time);
    } else if (state !== 'releasing') {
      this.askOrSleep(time);
    }
  }

  private askOrSleep(time: number): void {
    const { queue } = this;
    this.dueAt = Math.max(this.dueAt, this.backsOffUntil);
    if (this.dueAt <= time || queue.hasOverdue) {
      this.become('asking', Infinity);
      queue.ask(1);
      return;
    }
    if (this.state !== 'recovering') {
      this.state = 'sleeping';
      queue.listen();
    }
    queue.wakeAt(this.dueAt);
  }

  /** The local holder's key can vanish unannounced, so it is checked as often as Redis would be asked. */
  private watchHolder(time: number): void {
    const { queue } = this;
    const isDue = this.dueAt <= time;
    if (isDue || this.dueAt === Infinity) this.dueAt = time + queue.pollInterval;
    if (isDue) queue.verifyHold();
    queue.wakeAt(this.dueAt);
  }

  private become(state: State, dueAt: number): void {
    this.state = state;
    this.dueAt = dueAt;
  }
}
