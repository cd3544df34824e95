import type { Claim, ClaimSource } from '../../core/contract/claim.js';
import type { StoredSemaphore } from '../../core/contract/store.js';
import type { Call } from '../../redis/call.js';
import { semaphoreChannel } from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import { RedisPermits } from '../counter.js';
import { RedisClaim } from '../redis-claim.js';
import type { PermitPlace } from '../turns/permit-place.js';
import type { Bid } from '../turns/place.js';
import { semaphore } from './lua.js';

class SemaphoreClaim extends RedisClaim {
  constructor(
    redisKey: RedisKey,
    private readonly permits: number,
    protected override readonly place: PermitPlace | undefined,
  ) {
    super(redisKey, place);
  }

  protected get channel(): string {
    return semaphoreChannel(this.redisKey.tag);
  }

  protected acquire(_lease: number, bid: Bid): Call {
    const { key, transport } = this.redisKey;
    const args = [this.permits, transport.markerLifetime, ...bid, 0, this.place?.hasMore(bid) ?? 0];
    return this.call(semaphore.acquire, [key, this.marker], args);
  }

  protected undo(): Call {
    return this.call(semaphore.undo, [this.redisKey.key, this.marker], [this.channel, this.permits]);
  }
}

export class RedisSemaphore extends RedisPermits<'drain'> implements StoredSemaphore {
  constructor(redisKey: RedisKey) {
    super(redisKey, semaphore, [redisKey.key], semaphoreChannel(redisKey.tag));
  }

  sourceOf(permits: number): ClaimSource<Claim> {
    return {
      newPlace: (callers) => this.newPlace(callers, permits),
      newClaim: (place?: PermitPlace) => new SemaphoreClaim(this.redisKey, permits, place),
    };
  }

  drain(): Promise<number> {
    return this.run('drain');
  }
}
