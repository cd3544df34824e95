import { Alarm, type Clock, SHORT_TIMER } from '../base/clock.js';
import { Heap, type Scheduled } from '../base/heap.js';

export interface Watched extends Scheduled {
  /** Must move `dueAt` into the future, or remove the item. */
  tick(time: number): void;
}

/** One pass of the event loop ticks at least this many items, for at least this long: a busy loop has few passes. */
const TICKS_PER_PASS = 256;
const TIME_PER_PASS = 3;

/** One timer for all of a client's leases, kept in a binary heap by when they are due. */
export class Watchdog<T extends Watched> {
  private readonly heap = new Heap<T>();
  private readonly alarm: Alarm;

  constructor(private readonly clock: Clock) {
    this.alarm = new Alarm(() => this.tickDue(), clock);
  }

  get hasTimer(): boolean {
    return this.alarm.isSet;
  }

  all(): T[] {
    return [...this.heap.items];
  }

  /** To be called again whenever the item's `dueAt` changes. */
  schedule(item: T): void {
    this.heap.put(item);
    const { dueAt } = this.heap.items[0];
    // Most holds are over before a short timer rings.
    this.alarm.ringBy(this.alarm.isSet ? dueAt : Math.min(dueAt, this.clock.now() + SHORT_TIMER));
  }

  remove(item: T): void {
    if (item.position < 0) return;
    this.heap.remove(item);
    if (this.heap.items.length === 0) this.alarm.cancel();
  }

  private tickDue(): void {
    const { items } = this.heap;
    const time = this.clock.now();
    for (let ticks = 1; items.length > 0 && items[0].dueAt <= time; ticks++) {
      items[0].tick(time);
      if (ticks % TICKS_PER_PASS === 0 && this.clock.now() >= time + TIME_PER_PASS) break;
    }
    if (items.length > 0) this.alarm.ringBy(items[0].dueAt);
  }
}
