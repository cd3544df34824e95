import { conflictError, EXPIRING_STRING } from '../core/contract/errors.js';
import type { LockKind } from '../core/contract/options.js';
import { MemoryChannel } from '../flight/memory-channel.js';
import { MemoryFlight } from '../flight/memory-flight.js';
import type { LockKey } from '../primitives/lock-shape.js';
import { fakeableClock } from './memory-clock.js';
import { MemoryCounter, MemoryPermits } from './memory-counter.js';
import { timeLeft } from './memory-expiries.js';
import { MemoryLock, modeOf } from './memory-lock.js';

interface MemoryPost {
  readonly text: string;
  readonly storedAt: number;
  readonly timeToLive: number;
}

/** Everything that is stored under one name. As in Redis, it is a lock or a counter, and never both at once. */
export class MemoryEntry {
  /** Wakes the waiters of every kind. */
  readonly channel = new MemoryChannel();
  readonly lock = new MemoryLock(this.channel);
  readonly counter = new MemoryCounter(this.channel);
  readonly permits = new MemoryPermits(this.counter);
  /** By topic, and then by author. */
  readonly posts = { activity: new Map<string, MemoryPost>(), links: new Map<string, MemoryPost>() };
  readonly flight: MemoryFlight;
  /** The pretend holders in other processes, who keep everyone out. */
  readonly outsiders = new Set<symbol>();
  /** The hold that was last detached. */
  parked: { readonly id: string; readonly label: string | undefined } | undefined;

  constructor(readonly name: string) {
    this.flight = new MemoryFlight(name, fakeableClock);
  }

  describe(): LockKey {
    const isLock = this.lock.isHeld();
    const timeToLive = timeLeft(this.lock.expiry() ?? this.counter.expiry);
    const mode = isLock ? this.lock.mode : undefined;
    const { isExpiringString } = this;
    return { exists: timeToLive !== -2, timeToLive, mode, holders: this.lock.holderIds(), isExpiringString };
  }

  /** Redis stores a counter as a string, so one that expires looks like another library's lock. */
  private get isExpiringString(): boolean {
    return Number.isFinite(this.counter.expiry);
  }

  /** Whether anyone has its lock, or one of its permits. */
  isHeld(): boolean {
    this.permits.reclaim();
    return this.lock.isHeld() || this.permits.held.size > 0;
  }

  assertUsableAs(kind: LockKind | 'counter'): void {
    const conflict = (problem: string) => conflictError(problem, { lockName: this.name });
    if (kind !== 'counter' && this.isExpiringString) throw conflict(EXPIRING_STRING);
    const isTaken = kind === 'counter' ? this.lock.isHeld() : this.counter.value !== undefined;
    if (isTaken) throw conflict('it is a key of another type');
    if (kind === 'counter' || !this.lock.isHeld()) return;
    if (this.lock.mode && !modeOf(kind)) throw conflict('it is in use as a read-write lock');
    if (!this.lock.mode && modeOf(kind)) throw conflict('it is in use, but not as a read-write lock');
  }

  /** Drops every hold without a word to its holder. */
  forgetHolders(): void {
    this.lock.forgetHolders();
    this.permits.forgetHolders();
    this.flight.forgetHolders();
  }
}

/** Stands in for a Redis server. */
export class MemoryServer {
  /** Announces the end of an outage. */
  readonly recovery = new MemoryChannel();
  /** They run as an outage ends, before any other request. */
  readonly cleanUps: (() => void)[] = [];
  private readonly entries = new Map<string, MemoryEntry>();
  private outages = 0;

  get isDown(): boolean {
    return this.outages > 0;
  }

  names(): string[] {
    return [...this.entries.keys()];
  }

  entry(name: string): MemoryEntry {
    let entry = this.entries.get(name);
    if (!entry) this.entries.set(name, (entry = new MemoryEntry(name)));
    return entry;
  }

  beginOutage(): void {
    this.outages++;
  }

  endOutage(): void {
    if (--this.outages > 0) return;
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
    this.recovery.announce();
    for (const entry of this.entries.values()) entry.channel.announce();
  }
}
