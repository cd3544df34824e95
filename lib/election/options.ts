import { limits, resolveOptions } from '../config/call-options.js';
import { check, options } from '../config/check.js';
import type { ResolvedOptions } from '../core/contract/request.js';

export const WATCHDOG_TIMEOUT = 15_000;
/** Longer than any process lives. `Infinity` would draw the long-wait warning, though a follower is meant to wait. */
const WAIT_TIME = Number.MAX_SAFE_INTEGER;

export const electionEntries = { watchdogTimeout: limits.watchdogTimeout, label: limits.label };
export const ELECTION_EXAMPLE = '{ watchdogTimeout: 15000 }';

const SCHEMA = options(electionEntries, ELECTION_EXAMPLE);

/** The options of each bid for the lock. The module's limits do not apply to it. */
export function resolveElectionOptions(given: unknown = {}, name: string, signal: AbortSignal): ResolvedOptions {
  const { watchdogTimeout = WATCHDOG_TIMEOUT, label } = check(SCHEMA, given, 'Options', name);
  return resolveOptions({ watchdogTimeout, label, signal, maxHoldTime: Infinity, maxWaiters: Infinity }, WAIT_TIME);
}
