import { now } from './memory-clock.js';

/** As in Redis, a crowd is not searched for its latest expiry each time that one of them leaves. */
const MOST_SEARCHED = 64;

interface Entry {
  readonly id: string;
  readonly expiry: number;
}

/** Holders or permits, each with the time at which it expires. */
export class Expiries {
  private readonly entries = new Map<string, Entry>();
  /** A binary heap, soonest first. An entry that was replaced or deleted stays until it reaches the top. */
  private heap: Entry[] = [];
  private highest = -Infinity;

  get size(): number {
    return this.entries.size;
  }

  ids(): string[] {
    return [...this.entries.keys()];
  }

  get(id: string): number | undefined {
    return this.entries.get(id)?.expiry;
  }

  set(id: string, expiry: number): void {
    const { heap } = this;
    const entry = { id, expiry };
    this.entries.set(id, entry);
    this.highest = Math.max(this.highest, expiry);
    let at = heap.length;
    for (let parent = (at - 1) >> 1; at > 0 && heap[parent].expiry > expiry; parent = (at - 1) >> 1) {
      heap[at] = heap[parent];
      at = parent;
    }
    heap[at] = entry;
  }

  /** Never shortens. */
  extend(id: string, expiry: number): void {
    if (expiry > (this.get(id) ?? -Infinity)) this.set(id, expiry);
  }

  delete(id: string): boolean {
    const existed = this.entries.delete(id);
    if (this.size === 0) this.clear();
    return existed;
  }

  clear(): void {
    this.entries.clear();
    this.heap = [];
    this.highest = -Infinity;
  }

  soonest(): number {
    return this.top()?.expiry ?? Infinity;
  }

  /** In a crowd this may be the expiry of one that has left. */
  latest(): number {
    if (this.size <= MOST_SEARCHED) this.highest = Math.max(...[...this.entries.values()].map(({ expiry }) => expiry));
    return this.highest;
  }

  /** Returns how many there were. */
  removeExpired(): number {
    const before = this.size;
    for (let top = this.top(); top && top.expiry <= now(); top = this.top()) this.delete(top.id);
    return before - this.size;
  }

  private top(): Entry | undefined {
    while (this.heap.length > 0 && this.entries.get(this.heap[0].id) !== this.heap[0]) this.dropTop();
    return this.heap.at(0);
  }

  private dropTop(): void {
    const { heap } = this;
    const last = heap.pop() as Entry;
    if (heap.length === 0) return;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && heap[child + 1].expiry < heap[child].expiry) child++;
      if (heap[child].expiry >= last.expiry) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = last;
  }
}

/** As Redis's PTTL: -2 for nothing, and -1 for no expiry. */
export function timeLeft(expiry: number | undefined): number {
  if (expiry === undefined) return -2;
  return expiry === Infinity ? -1 : Math.ceil(expiry - now());
}
