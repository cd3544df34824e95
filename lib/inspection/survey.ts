import { checkName } from '../config/call-options.js';
import { check, where } from '../config/check.js';
import { quote } from '../core/base/text.js';
import { LockConflictError, RedisRefusedError } from '../core/contract/errors.js';
import { stemOf } from '../core/contract/store.js';
import { readActivity, type SeenActivity } from '../presence/records.js';
import { assertLockShaped, type LockKey } from '../primitives/lock-shape.js';
import type { Inventory, Use } from './inventory.js';
import { callerOf, holdersOf, known, partyOf, waitersOf } from './parties.js';
import type { LockReport } from './report.js';

const PERMITS_SHOWN = 1000;
const LOCK_KINDS = ['plain', 'fair', 'fenced', 'read', 'write', 'red'];

/** Room for the longest name, with every character escaped. */
const LONGEST_PATTERN = 4096;
const PATTERN = where<string>(
  (value) => typeof value === 'string' && value.length <= LONGEST_PATTERN,
  `a Redis glob of up to ${LONGEST_PATTERN} characters, such as 'order-*'`,
);

/** One look at a name. */
export interface Sighting {
  readonly report: LockReport;
  /** Removes the report's holders if they are still there, and says whether any were. */
  readonly evict: () => Promise<boolean>;
}

/** Makes reports of what a store holds. The service and the command line both work through it. */
export class Survey {
  constructor(private readonly inventory: Inventory) {}

  /** The held locks and permits, and the long loads, whose names match a Redis glob. */
  async list(pattern = '*'): Promise<LockReport[]> {
    const reports = new Map<string, LockReport>();
    await this.inventory.scan(check(PATTERN, pattern, 'The pattern'), async (name, use) => {
      const report = await this.reportOn(name, use);
      // A load and a lock can have one name, and both are listed.
      if (report) reports.set(`${name}\0${use === 'load'}`, report);
    });
    return [...reports].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, report]) => report);
  }

  /** What is held under a name: its lock, or else its permits, or else its load. `holder` leaves out all others. */
  async look(name: string, holder?: string, mostPermits = PERMITS_SHOWN): Promise<Sighting> {
    const { inventory } = this;
    const seen = await inventory.lock(checkName(name));
    const other = isOurLock(seen) ? undefined : ((await this.permits(name, mostPermits)) ?? (await this.load(name)));
    if (!other) assertLockShaped(name, seen);
    const whole = other ?? (await this.lock(name, seen));
    const holders = whole.holders.filter(({ id }) => holder === undefined || isOneHold(whole, id, holder));

    const evict = async () => {
      const ids = holders.map(({ id }) => id);
      if (ids.length === 0) return false;
      if (whole.kind === 'flight') throw notALock(name);
      if (whole.kind !== 'permit') return inventory.evict(name, { ...seen, holders: ids });
      return (await Promise.all(ids.map((id) => inventory.evictPermit(name, id)))).includes(true);
    };
    return { report: { ...whole, holders }, evict };
  }

  private async reportOn(name: string, use: Use): Promise<LockReport | undefined> {
    if (use === 'permits') return this.permits(name, PERMITS_SHOWN);
    if (use === 'load') return this.load(name);
    const seen = await this.inventory.lock(name);
    return isOurLock(seen) ? this.lock(name, seen) : undefined;
  }

  private async lock(name: string, seen: LockKey): Promise<LockReport> {
    const [extras, activity] = await Promise.all([this.inventory.extras(name, seen), this.activityOn(name)]);
    const { queueLength, queue, token, label } = extras;
    return known({
      name,
      kind: seen.mode ?? (queueLength > 0 ? 'fair' : token === undefined ? 'lock' : 'fenced'),
      holders: holdersOf(seen.holders, activity, label),
      ttl: seen.timeToLive,
      queueLength,
      queue: queue.map(partyOf),
      token,
      ...waitersOf(activity, LOCK_KINDS, queueLength),
    });
  }

  /** `undefined` if no permit of that name is held. */
  private async permits(name: string, most: number): Promise<LockReport | undefined> {
    const held = await this.inventory.permits(name, most);
    if (!held?.ids.length) return undefined;
    const { ids, ttl } = held;
    const activity = await this.activityOn(name);
    const waiters = waitersOf(activity, ['permit', 'expirable-semaphore']);
    return { name, kind: 'permit', holders: holdersOf(ids, activity), ttl, queueLength: 0, queue: [], ...waiters };
  }

  /** A single-flight load. `undefined` unless one has been running for about a second. */
  private async load(name: string): Promise<LockReport | undefined> {
    const activity = await this.activityOn(name);
    const holders = activity.holds
      .filter(({ kind }) => kind === 'flight')
      .map((hold) => ({ id: hold.id ?? hold.author, ...callerOf(hold), heldFor: hold.age }));
    if (holders.length === 0) return undefined;
    return { name, kind: 'flight', holders, ttl: -1, queueLength: 0, queue: [], ...waitersOf(activity, ['flight']) };
  }

  /** A user who may read locks but not these keys still sees the locks. */
  private activityOn(name: string): Promise<SeenActivity> {
    return readActivity(this.inventory.presence, name).catch((error: unknown) => {
      if (!(error instanceof RedisRefusedError)) throw error;
      return { holds: [], waits: [], waiters: new Map() };
    });
  }
}

/** A string with an expiry may as well be a cache entry, so it is shown only by name, and if nothing else has that. */
function isOurLock({ holders, isExpiringString }: LockKey): boolean {
  return holders.length > 0 && !isExpiringString;
}

/** The permits of one `withPermit` call are lost together. */
function isOneHold({ kind }: LockReport, id: string, other: string): boolean {
  return kind === 'permit' ? stemOf(id) === stemOf(other) : id === other;
}

function notALock(lockName: string): LockConflictError {
  const message = `${quote(lockName)} is a single-flight load, not a lock. To free it, call LockService.forget with its name.`;
  return new LockConflictError(message, { lockName });
}
