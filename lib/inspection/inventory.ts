import type { PresenceStore } from '../core/contract/presence.js';
import type { LockKey } from '../primitives/lock-shape.js';

/** How many of a fair queue's waiters are read. */
export const WAITERS_SHOWN = 100;

/** What a name may be in use as. Nothing but its presence shows a single-flight load. */
export type Use = 'lock' | 'permits' | 'load';

/** What is stored beside a lock's own key. */
export interface LockExtras {
  readonly queueLength: number;
  readonly queue: readonly string[];
  readonly token: number | undefined;
  /** Of a detached lock. */
  readonly label: string | undefined;
}

export interface HeldPermits {
  readonly ids: readonly string[];
  /** The time until the last of them expires. */
  readonly ttl: number;
}

/** What a store shows of its locks and permits, whoever holds them. */
export interface Inventory {
  readonly presence: PresenceStore;
  /** Visits the names that match a Redis glob. It may visit one twice, or for a use that it turns out not to have. */
  scan(pattern: string, visit: (name: string, use: Use) => Promise<void>): Promise<void>;
  lock(name: string): Promise<LockKey>;
  extras(name: string, seen: LockKey): Promise<LockExtras>;
  /** `undefined` if the name's key is not a count. */
  permits(name: string, most: number): Promise<HeldPermits | undefined>;
  /** Removes those of the `seen` holders that are still there, wakes waiters, and says whether there were any. */
  evict(name: string, seen: LockKey): Promise<boolean>;
  /** The same for one permit. */
  evictPermit(name: string, id: string): Promise<boolean>;
}

export interface InspectableStore {
  readonly inventory: Inventory;
}
