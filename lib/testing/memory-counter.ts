import type { MemoryChannel } from '../flight/memory-channel.js';
import { now } from './memory-clock.js';
import { Expiries } from './memory-expiries.js';

/** The key of a semaphore or latch, by the rules that the scripts follow in Redis. */
export class MemoryCounter {
  /** How often a latch of this name has opened or been set. */
  round = 0;
  private count: number | undefined;
  private expiresAt = Infinity;

  constructor(private readonly channel: MemoryChannel) {}

  /** `undefined` if there is no such key. */
  get value(): number | undefined {
    if (this.expiresAt <= now()) {
      this.count = undefined;
      this.expiresAt = Infinity;
    }
    return this.count;
  }

  get expiry(): number | undefined {
    return this.value === undefined ? undefined : this.expiresAt;
  }

  /** Keeps the expiry. */
  set(value: number): void {
    if (value > (this.value ?? 0)) this.channel.announce();
    this.count = value;
  }

  add(amount: number): void {
    this.set((this.value ?? 0) + amount);
  }

  /** A `timeToLive` of 0 is no expiry. */
  trySet(value: number, timeToLive: number): boolean {
    if (this.value !== undefined) return false;
    this.set(value);
    this.expiresAt = now() + (timeToLive || Infinity);
    return true;
  }

  /** False if nothing changed. */
  expireAt(time: number): boolean {
    const { expiry } = this;
    if (expiry === undefined || (expiry === Infinity && time === Infinity)) return false;
    this.expiresAt = time;
    return true;
  }

  delete(): boolean {
    const existed = this.value !== undefined;
    this.count = undefined;
    this.expiresAt = Infinity;
    this.channel.announce();
    return existed;
  }
}

/** The permits that an expirable semaphore has given out. As in Redis, they are kept apart from its counter. */
export class MemoryPermits {
  /** The ids that each waiting claim asks for, in the order that they were first refused. */
  readonly waiting = new Set<readonly string[]>();
  private readonly permits = new Expiries();
  private expiresAt = Infinity;
  /** The `counterTtl`, if the semaphore has one. */
  private idleTtl: number | undefined;

  constructor(private readonly counter: MemoryCounter) {}

  get held(): Expiries {
    if (this.expiresAt <= now()) this.clear();
    return this.permits;
  }

  /** Moves expired permits back to the counter, and returns how many are available. */
  reclaim(): number {
    this.credit(this.held.removeExpired());
    return this.counter.value ?? 0;
  }

  setTotal(total: number): void {
    this.counter.set(total - this.held.size);
  }

  /** Whether enough are free once those who came earlier, and can ever be met, have had theirs. */
  hasEnoughFor(ids: readonly string[]): boolean {
    let spare = this.reclaim();
    const total = spare + this.held.size;
    for (const earlier of this.waiting) {
      if (earlier === ids || spare < ids.length) break;
      if (earlier.length <= total) spare -= earlier.length;
    }
    return spare >= ids.length;
  }

  /** All or none. */
  take(ids: readonly string[], lease: number): boolean {
    if (this.reclaim() < ids.length) return false;
    this.waiting.delete(ids);
    this.counter.add(-ids.length);
    for (const id of ids) this.held.set(id, now() + lease);
    this.expiresAt = this.counter.expiry ?? Infinity;
    this.expireWhenIdle();
    return true;
  }

  /** When a permit expires, or `undefined` if it is gone. */
  expiryOf(id: string): number | undefined {
    this.reclaim();
    return this.held.get(id);
  }

  /** False if the permit is gone. */
  reschedule(id: string, expiryFrom: (present: number) => number): boolean {
    const present = this.expiryOf(id);
    if (present === undefined) return false;
    this.held.set(id, expiryFrom(present));
    this.expireWhenIdle();
    return true;
  }

  /** All or none. */
  release(ids: readonly string[]): boolean {
    if (ids.some((id) => this.expiryOf(id) === undefined)) return false;
    for (const id of ids) this.held.delete(id);
    this.credit(ids.length);
    this.expireWhenIdle();
    return true;
  }

  /** Takes back every permit without a word to its holder. */
  forgetHolders(): void {
    this.credit(this.held.size);
    this.held.clear();
  }

  setIdleTtl(idleTtl: number): void {
    this.idleTtl = idleTtl;
    this.expireWhenIdle();
  }

  /** An expiry that is set or cleared by hand replaces the one from `counterTtl`. */
  expireAt(time: number): boolean {
    this.idleTtl = undefined;
    if (this.counter.value === undefined) return false;
    this.expiresAt = time;
    return this.counter.expireAt(time);
  }

  delete(): boolean {
    const hadPermits = this.held.size > 0;
    this.clear();
    return this.counter.delete() || hadPermits;
  }

  private clear(): void {
    this.permits.clear();
    this.expiresAt = Infinity;
    this.idleTtl = undefined;
  }

  /** Permits of a semaphore that has expired or been deleted must not bring it back. */
  private credit(permits: number): void {
    if (permits > 0 && this.counter.value !== undefined) this.counter.add(permits);
  }

  private expireWhenIdle(): void {
    if (this.idleTtl === undefined) return;
    this.expiresAt = Math.max(this.permits.latest(), now()) + this.idleTtl;
    this.counter.expireAt(this.expiresAt);
    if (this.expiresAt === Infinity) this.idleTtl = undefined;
  }
}
