import * as v from 'valibot';
import { ConfigError } from '../core/contract/errors.js';
import type { LockOptions } from '../core/contract/options.js';
import type { ResolvedOptions } from '../core/contract/request.js';
import {
  check,
  count,
  duration,
  flag,
  isBetween,
  maxHoldTime,
  maxWaiters,
  numeric,
  oneOf,
  options,
  waitTime,
  watchdogTimeout,
  where,
} from './check.js';

const MOST_NAME_BYTES = 1024;
export const LONGEST_LABEL = 200;
/** Each has an id, and all go to Redis in one script call. */
const MOST_PERMIT_IDS = 1000;

export function checkName(name: unknown): string {
  if (typeof name !== 'string')
    throw new ConfigError(`A name must be a string, not ${name === null ? 'null' : typeof name}.`);
  // A character takes three bytes at most, so a short name need not be measured.
  const isTooLong = name.length > MOST_NAME_BYTES / 3 && Buffer.byteLength(name) > MOST_NAME_BYTES;
  if (name === '' || isTooLong)
    throw new ConfigError(`A name must be 1 to ${MOST_NAME_BYTES} bytes long. Hash a longer one.`, { lockName: name });
  // Lone surrogates all encode alike, so different names would share a key.
  if (!name.isWellFormed())
    throw new ConfigError('A name must be well-formed Unicode. Was it cut inside a character?', { lockName: name });
  return name;
}

export function checkNames(names: unknown): string[] {
  if (!Array.isArray(names)) return [checkName(names)];
  if (names.length === 0) throw new ConfigError('A list of names must not be empty: nothing would be locked.');
  return Array.from(names, checkName);
}

export const leaseTime = numeric(
  (value) => value === -1 || isBetween(value, Number.MIN_VALUE),
  'a positive number of milliseconds. For no fixed lease, leave it out or write -1',
);

export const waiting = {
  waitTime: v.optional(waitTime),
  signal: v.optional(
    where<AbortSignal>(
      (value) => typeof (value as AbortSignal | null)?.throwIfAborted === 'function',
      'an AbortSignal',
    ),
  ),
};
export const limits = {
  watchdogTimeout: v.optional(watchdogTimeout),
  maxHoldTime: v.optional(maxHoldTime),
  maxWaiters: v.optional(maxWaiters),
  label: v.optional(
    where<string>(
      (value) => typeof value === 'string' && value.length <= LONGEST_LABEL,
      `a string of up to ${LONGEST_LABEL} characters`,
    ),
  ),
};
export const holding = { ...waiting, ...limits, leaseTime: v.optional(leaseTime), reentrant: v.optional(flag) };
export const locking = { ...holding, holdAtLeast: v.optional(duration(0)) };
export const weight = v.optional(count(1, MOST_PERMIT_IDS));
export const kind = v.optional(oneOf('plain', 'fair', 'fenced', 'read', 'write'));

export const LOCK_EXAMPLE = '{ waitTime: 1000, leaseTime: 10000 }, in milliseconds';
export const PERMITS_EXAMPLE = '{ permits: 2 }';

const SCHEMAS = {
  wait: options(waiting, '{ waitTime: 1000 }'),
  lock: options(locking, LOCK_EXAMPLE),
  namedLock: options({ ...locking, kind }, LOCK_EXAMPLE),
  permit: options({ ...holding, permits: count(1), weight }, PERMITS_EXAMPLE),
  acquire: options({ ...waiting, permits: v.optional(count(0)) }, PERMITS_EXAMPLE),
  acquireExpirable: options(
    { ...waiting, permits: v.optional(count(0, MOST_PERMIT_IDS)), leaseTime: v.optional(leaseTime) },
    PERMITS_EXAMPLE,
  ),
  release: options({ permits: v.optional(count(0)) }, PERMITS_EXAMPLE),
  setPermits: options({ leaseTime: v.optional(leaseTime) }, '{ leaseTime: 60000 }'),
};

type Schemas = typeof SCHEMAS;

export function checkOptions<Call extends keyof Schemas>(
  call: Call,
  given: unknown,
  lockName?: string,
): v.InferOutput<Schemas[Call]> {
  return check(SCHEMAS[call], given === undefined ? {} : given, 'Options', lockName);
}

export function fixedLease(given: number | undefined): number | undefined {
  return given === undefined || given === -1 ? undefined : Math.ceil(given);
}

/** The options have been checked one by one. This checks them against each other, and fills in defaults. */
export function resolveOptions(given: LockOptions, defaultWaitTime: number, lockName?: string): ResolvedOptions {
  const {
    waitTime = defaultWaitTime,
    holdAtLeast = 0,
    reentrant = true,
    signal,
    label,
    maxHoldTime,
    maxWaiters,
  } = given;
  const lease = fixedLease(given.leaseTime);
  if (lease !== undefined && holdAtLeast > lease) {
    throw new ConfigError('holdAtLeast must not be above leaseTime. Raise leaseTime, or leave it out.', { lockName });
  }
  if (lease !== undefined && given.watchdogTimeout !== undefined) {
    throw new ConfigError('A lock with a leaseTime has no watchdog. Give watchdogTimeout or leaseTime, not both.', {
      lockName,
    });
  }
  return {
    waitTime,
    leaseTime: lease,
    holdAtLeast: Math.ceil(holdAtLeast),
    reentrant,
    signal,
    label,
    watchdogTimeout: given.watchdogTimeout,
    maxHoldTime,
    maxWaiters,
  };
}

export function checkWeight(needed: number, permits: number, lockName?: string): void {
  if (needed > permits) {
    throw new ConfigError(
      `A weight of ${needed} can never be met from ${permits} permits. Lower it, or raise permits.`,
      { lockName },
    );
  }
}

export function checkExclusive(lockKind: string | undefined, { holdAtLeast }: LockOptions, lockName?: string): void {
  if (holdAtLeast && lockKind === 'read') {
    throw new ConfigError('holdAtLeast is for exclusive locks. Leave it out for a read lock.', { lockName });
  }
}

export const isPermitId = (id: unknown) => typeof id === 'string' && /^[0-9a-f]{32}$/.test(id);

export function checkPermitIds(ids: unknown, lockName: string): string[] {
  const list: unknown[] = Array.isArray(ids) ? ids : [ids];
  if (list.length > MOST_PERMIT_IDS || !list.every(isPermitId)) {
    throw new ConfigError(`Pass permit ids as acquire() gave them: 32 hex digits each, ${MOST_PERMIT_IDS} at most.`, {
      lockName,
    });
  }
  return [...new Set(list as string[])];
}
