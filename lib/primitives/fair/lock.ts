import type { Call } from '../../redis/call.js';
import { heartbeatsKey, lockChannel, queueDeadlinesKey, queueKey } from '../../redis/keys.js';
import type { Place } from '../../redis/link.js';
import { RedisHoldClaim } from '../redis-claim.js';
import type { LockProtocol } from '../redis-lock.js';
import { fair } from './lua.js';

const keysOf = ({ key, tag }: Place) => [key, queueKey(tag), queueDeadlinesKey(tag), heartbeatsKey(tag)];

/** Each attempt is also the waiter's heartbeat, and the wait loop makes one at least once a second. */
class FairClaim extends RedisHoldClaim {
  protected override readonly waitsInRedis = true;

  constructor(
    place: Place,
    private readonly allowance: number,
  ) {
    super(place);
  }

  protected get channel(): string {
    return `${lockChannel(this.place.tag)}:${this.owner}`;
  }

  protected acquire(lease: number, willWait: boolean): Call {
    const { place } = this;
    const args = [this.owner, lease, lockChannel(place.tag), willWait ? this.allowance : 0];
    return this.call(fair.acquire, [...keysOf(place), this.marker], args);
  }

  protected prolong(lease: number): Call {
    return this.call(fair.renew, [this.place.key], [this.owner, lease]);
  }

  protected giveBack(keepFor: number): Call {
    return this.call(fair.release, keysOf(this.place), [this.owner, keepFor, lockChannel(this.place.tag)]);
  }
}

/** `allowance` is Redisson's `fairLockWaitTimeout`. */
export function fairLock(allowance: number): LockProtocol {
  return {
    newClaim: (place) => new FairClaim(place, allowance),
    evict: (place, [holder]) =>
      place.link.call(fair.evict, place.name, keysOf(place), [holder, lockChannel(place.tag)]),
  };
}
