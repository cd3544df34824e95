import { Heap, type Scheduled } from '../core/base/heap.js';
import { now } from './memory-clock.js';

/** As in Redis, a crowd is not searched for its latest expiry each time that one of them leaves. */
const MOST_SEARCHED = 64;

interface Entry extends Scheduled {
  readonly id: string;
  dueAt: number;
}

/** Holders or permits, each with the time at which it expires. */
export class Expiries {
  private readonly entries = new Map<string, Entry>();
  private heap = new Heap<Entry>();
  private highest = -Infinity;

  get size(): number {
    return this.entries.size;
  }

  ids(): string[] {
    return [...this.entries.keys()];
  }

  get(id: string): number | undefined {
    return this.entries.get(id)?.dueAt;
  }

  set(id: string, expiry: number): void {
    const entry = this.entries.get(id) ?? { id, dueAt: expiry, position: -1 };
    entry.dueAt = expiry;
    this.entries.set(id, entry);
    this.heap.put(entry);
    this.highest = Math.max(this.highest, expiry);
  }

  /** Never shortens. */
  extend(id: string, expiry: number): void {
    if (expiry > (this.get(id) ?? -Infinity)) this.set(id, expiry);
  }

  delete(id: string): boolean {
    const entry = this.entries.get(id);
    if (entry) this.heap.remove(entry);
    const existed = this.entries.delete(id);
    if (this.size === 0) this.clear();
    return existed;
  }

  clear(): void {
    this.entries.clear();
    this.heap = new Heap();
    this.highest = -Infinity;
  }

  soonest(): number {
    return this.heap.items.at(0)?.dueAt ?? Infinity;
  }

  /** In a crowd this may be the expiry of one that has left. */
  latest(): number {
    if (this.size <= MOST_SEARCHED) this.highest = Math.max(...[...this.entries.values()].map(({ dueAt }) => dueAt));
    return this.highest;
  }

  /** Returns how many there were. */
  removeExpired(): number {
    const before = this.size;
    while (this.size > 0 && this.soonest() <= now()) this.delete(this.heap.items[0].id);
    return before - this.size;
  }
}

/** As Redis's PTTL: -2 for nothing, and -1 for no expiry. */
export function timeLeft(expiry: number | undefined): number {
  if (expiry === undefined) return -2;
  return expiry === Infinity ? -1 : Math.ceil(expiry - now());
}
