import { quote } from '../core/base/text.js';
import type { LockState } from '../core/contract/claim.js';
import { LockConflictError } from '../core/contract/errors.js';

/** Which half of a read-write lock something is. Plain, fair and fenced locks have none. */
export type Mode = 'read' | 'write' | undefined;

/** A lock's main key, of any kind. */
export interface LockKey {
  readonly exists: boolean;
  readonly timeToLive: number;
  readonly mode: Mode;
  /** The fields that stand for holders. None if the key is not shaped like a lock. */
  readonly holders: readonly string[];
  /** It may be another library's lock. With `waitForStringLocks`, one holder then stands for that. */
  readonly isExpiringString?: boolean;
}

/** What a key means to a lock object for `half`. */
export function stateOf({ exists, timeToLive, mode, holders }: LockKey, half: Mode): LockState {
  // Java records a read inside a write as a second holder.
  const writerAlsoReads = half === 'read' && mode === 'write' && holders.length > 1;
  return { locked: half ? mode === half || writerAlsoReads : exists, timeToLive, holder: holders.at(0) };
}

export function assertLockShaped(lockName: string, { exists, holders, isExpiringString }: LockKey): void {
  if (!exists || holders.length > 0) return;
  const advice = isExpiringString ? 'If another lock library wrote it, see waitForStringLocks' : 'Check the name';
  throw new LockConflictError(`${quote(lockName)} is not a lock, and was left as it is. ${advice}.`, { lockName });
}

/** Whether a lock object for `half` has holders to remove from a key. Throws if the key is of another kind. */
export function canEvict(lockName: string, key: LockKey, half: Mode): boolean {
  assertLockShaped(lockName, key);
  if (!key.exists || key.isExpiringString) return false;
  const isReadWrite = key.mode !== undefined;
  const expectsReadWrite = half !== undefined;
  if (isReadWrite !== expectsReadWrite) {
    throw new LockConflictError(`${quote(lockName)} is another kind of lock. Unlock it as that kind.`, { lockName });
  }
  return key.mode === half;
}
