// The service's `list`, `inspect` and `forceUnlock`.
import * as v from 'valibot';
import { checkName } from '../config/call-options.js';
import { check, options, text } from '../config/check.js';
import { closedError, LockConflictError } from '../core/contract/errors.js';
import type { Coordinator } from '../core/session/coordinator.js';
import type { InspectableStore } from './inventory.js';
import type { LockReport } from './report.js';
import { type Sighting, Survey } from './survey.js';

interface Client {
  readonly store: InspectableStore;
  readonly coordinator: Coordinator;
}

const UNLOCK_OPTIONS = options({ holder: v.optional(text) }, '{ holder: report.holders[0].id }');

export function list({ store, coordinator }: Client, pattern = '*'): Promise<LockReport[]> {
  return new Survey(store.inventory).list(pattern).catch((error: unknown) => {
    // Otherwise a scan would report an outage, and a visit would quote one of the application's keys.
    throw coordinator.closed ? closedError(String(pattern)) : error;
  });
}

export async function inspect({ store }: Client, name: string): Promise<LockReport | null> {
  return (await held(store, name))?.report ?? null;
}

export async function forceUnlock({ store, coordinator }: Client, name: string, given: unknown = {}): Promise<boolean> {
  const { holder } = check(UNLOCK_OPTIONS, given, 'Options', checkName(name));
  const removed = (await (await held(store, name, holder, Infinity))?.evict()) ?? false;
  // A holder in this client learns of it now, and so cannot hand the lock to the next local caller.
  await Promise.all(coordinator.leasesOn(name).map((lease) => lease.verify()));
  return removed;
}

async function held(
  { inventory }: InspectableStore,
  ...args: Parameters<Survey['look']>
): Promise<Sighting | undefined> {
  try {
    const sighting = await new Survey(inventory).look(...args);
    return sighting.report.holders.length > 0 ? sighting : undefined;
  } catch (error) {
    // Permits that nobody holds leave only a count.
    if (error instanceof LockConflictError && (await inventory.permits(args[0], 1))) return undefined;
    throw error;
  }
}
