import { turnTakingIdOf } from '../../core/contract/holder-id.js';
import type { Call } from '../../redis/call.js';
import { lockChannel } from '../../redis/keys.js';
import { RedisHoldClaim } from '../redis-claim.js';
import type { LockProtocol } from '../redis-lock.js';
import { type Bid, TurnPlace } from '../turns/place.js';
import { plain } from './lua.js';

export class PlainClaim extends RedisHoldClaim {
  protected override get holderId(): string {
    return turnTakingIdOf(this.serial);
  }

  protected get channel(): string {
    return lockChannel(this.redisKey.tag);
  }

  protected acquire(lease: number, bid: Bid): Call {
    return this.call(plain.acquire, [this.redisKey.key], [this.holderId, lease, ...bid]);
  }

  protected sendRenewal(lease: number): Call {
    return this.call(plain.renew, [this.redisKey.key], [this.holderId, lease]);
  }

  protected sendRelease(keepFor: number, rejoin: boolean): Call {
    return this.call(plain.release, [this.redisKey.key], [this.holderId, keepFor, ...this.rejoiner(rejoin)]);
  }
}

/** A client has one queue for a name's plain and fenced callers, so its own id will do, and costs nothing to build. */
class MutexPlace extends TurnPlace {
  override get id(): string {
    return this.redisKey.transport.clientId;
  }
}

export const plainLock: LockProtocol = {
  newPlace: (redisKey, callers) => new MutexPlace(redisKey, callers),
  newClaim: (redisKey, place) => new PlainClaim(redisKey, place),
  evict: ({ transport, name, key }, [holder]) => transport.call(plain.evict, name, [key], [holder]),
};
