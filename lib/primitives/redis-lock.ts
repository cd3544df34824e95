import type { HoldClaim, LockSource, LockState } from '../core/claim.js';
import { LockConflictError } from '../core/errors.js';
import { quote } from '../core/text.js';
import type { Call } from '../redis/call.js';
import type { Place } from '../redis/link.js';
import { assertLockShaped, type LockKey, readLockKey } from './lock-key.js';

export interface LockProtocol {
  newClaim(place: Place): HoldClaim;
  /** Removes these holders if they are still there, and wakes waiters. Replies with how many it removed. */
  evict(place: Place, holders: readonly string[]): Call;
  /** Which half of a read-write lock this is, if either. */
  readonly mode?: 'read' | 'write';
}

export class RedisLock implements LockSource {
  constructor(
    private readonly protocol: LockProtocol,
    private readonly place: Place,
  ) {}

  newClaim(): HoldClaim {
    return this.protocol.newClaim(this.place);
  }

  async inspect(): Promise<LockState> {
    const { exists, timeToLive, mode, holders } = await readLockKey(this.place);
    const half = this.protocol.mode;
    const writerAlsoReads = half === 'read' && mode === 'write' && holders.length > 1;
    return { locked: half ? mode === half || writerAlsoReads : exists, timeToLive };
  }

  async forceUnlock(): Promise<boolean> {
    return this.evict(await readLockKey(this.place));
  }

  /** Removes only the holders that were `seen`, so a late or repeated request cannot harm the next one. */
  async evict(seen: LockKey): Promise<boolean> {
    const { name } = this.place;
    assertLockShaped(this.place, seen);
    if (!seen.exists) return false;
    if (!seen.mode !== !this.protocol.mode) {
      throw new LockConflictError(`${quote(name)} is another kind of lock. Unlock it as that kind.`, {
        lockName: name,
      });
    }
    if (seen.mode !== this.protocol.mode) return false;
    const call = this.protocol.evict(this.place, seen.holders);
    return (await call.reply) !== 0 || call.inDoubt;
  }
}
