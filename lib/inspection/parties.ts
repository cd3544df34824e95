// Describes holders and waiters, from their ids and what their processes have posted.
import { isParked, originOf } from '../core/contract/holder-id.js';
import { stemOf } from '../core/contract/store.js';
import type { SeenActivity, SeenCall } from '../presence/records.js';
import { WAITERS_SHOWN } from './inventory.js';
import type { Holder, Party } from './report.js';

/** Leaves out what is unknown, as JSON does. */
export function known<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T;
}

export function partyOf(id: string): Party {
  if (isParked(id)) return { id, runtime: 'node', detached: true };
  const origin = originOf(id);
  if (origin) return { id, runtime: 'node', ...origin };
  return { id, runtime: /^[\da-f-]{36}:/.test(id) ? 'java' : 'unknown' };
}

export function callerOf({ author, label, traceId }: SeenCall) {
  return known({ runtime: 'node' as const, ...originOf(author), label, traceId });
}

/** What the ids of one hold have in common. An id with no colon is a permit's. */
const holdOf = (id = '') => (id.includes(':') ? id.replace(/:write$/, '') : stemOf(id));

/** The holders that the key lists, with what their processes say of them. */
export function holdersOf(ids: readonly string[], { holds }: SeenActivity, parkedLabel?: string): Holder[] {
  const byId = new Map(holds.map((hold) => [holdOf(hold.id), hold]));
  const holders = ids.map((id): Holder => {
    const hold = byId.get(holdOf(id));
    return hold ? { id, ...callerOf(hold), heldFor: hold.age } : known({ ...partyOf(id), label: parkedLabel });
  });
  return holders.sort((a, b) => (b.heldFor ?? 0) - (a.heldFor ?? 0));
}

export function waitersOf({ waits, waiters }: SeenActivity, kinds: readonly string[], queueLength = 0) {
  const longest = waits.filter(({ kind }) => kinds.includes(kind)).slice(0, WAITERS_SHOWN);
  const count = kinds.reduce((sum, kind) => sum + (waiters.get(kind) ?? 0), 0);
  return {
    waiters: Math.max(count, queueLength),
    waiting: longest.map((wait) => ({ ...callerOf(wait), waitedFor: wait.age })),
  };
}
