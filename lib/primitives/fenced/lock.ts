import type { Call } from '../../redis/call.js';
import type { RedisKey } from '../../redis/redis-key.js';
import { PlainClaim, plainLock } from '../plain/lock.js';
import type { LockProtocol } from '../redis-lock.js';
import type { Bid, TurnPlace } from '../turns/place.js';
import { fenced } from './lua.js';

export class FencedClaim extends PlainClaim {
  constructor(
    redisKey: RedisKey,
    private readonly counterTtl: number,
    place?: TurnPlace,
  ) {
    super(redisKey, place);
  }

  protected override acquire(lease: number, bid: Bid): Call {
    return this.call(fenced.acquire, [this.redisKey.key], [this.holderId, lease, this.counterTtl, ...bid]);
  }

  protected override sendRenewal(lease: number): Call {
    // With the lock's key alone, it can be renewed while its slot is moving.
    if (this.counterTtl === 0) return super.sendRenewal(lease);
    return this.call(fenced.renew, [this.redisKey.key], [this.holderId, lease, this.counterTtl]);
  }

  protected override sendRelease(keepFor: number, rejoin: boolean): Call {
    const args = [this.holderId, keepFor, this.counterTtl, ...this.rejoiner(rejoin)];
    return this.call(fenced.release, [this.redisKey.key], args);
  }
}

/** The token counter expires `counterTtl` after the lock's last use. With 0 it stays for ever. */
export function fencedLock(counterTtl: number): LockProtocol {
  return { ...plainLock, newClaim: (redisKey, place) => new FencedClaim(redisKey, counterTtl, place) };
}
