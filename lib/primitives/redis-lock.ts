import type { Callers, HoldClaim, LockSource, LockState } from '../core/contract/claim.js';
import type { Call } from '../redis/call.js';
import type { RedisKey } from '../redis/redis-key.js';
import { HOLDERS_PER_CALL, readLockKey, readLockState } from './lock-key.js';
import { canEvict, type LockKey, type Mode } from './lock-shape.js';
import type { TurnPlace } from './turns/place.js';

export interface LockProtocol {
  newPlace(redisKey: RedisKey, callers: Callers): TurnPlace;
  newClaim(redisKey: RedisKey, place: TurnPlace | undefined): HoldClaim;
  /** Removes these holders if they are still there, and wakes waiters. Replies with how many it removed. */
  evict(redisKey: RedisKey, holders: readonly string[]): Call;
  /** Which half of a read-write lock this is, if either. */
  readonly mode?: Mode;
}

export class RedisLock implements LockSource {
  constructor(
    private readonly protocol: LockProtocol,
    private readonly redisKey: RedisKey,
  ) {}

  newPlace(callers: Callers): TurnPlace {
    return this.protocol.newPlace(this.redisKey, callers);
  }

  newClaim(place?: TurnPlace): HoldClaim {
    return this.protocol.newClaim(this.redisKey, place);
  }

  inspect(): Promise<LockState> {
    return readLockState(this.redisKey, this.protocol.mode);
  }

  async forceUnlock(): Promise<boolean> {
    return this.evict(await readLockKey(this.redisKey));
  }

  /** Removes only the holders that were `seen`, so a late or repeated request cannot harm the next one. */
  async evict(seen: LockKey): Promise<boolean> {
    if (!canEvict(this.redisKey.name, seen, this.protocol.mode)) return false;
    let removed = false;
    for (let from = 0; from < seen.holders.length; from += HOLDERS_PER_CALL) {
      const call = this.protocol.evict(this.redisKey, seen.holders.slice(from, from + HOLDERS_PER_CALL));
      // A repeated request finds nothing to remove, because its first copy did.
      if ((await call.reply) !== 0 || call.inDoubt) removed = true;
    }
    return removed;
  }
}
