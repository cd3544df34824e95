import type { Claim } from '../../core/claim.js';
import type { StoredSemaphore } from '../../core/store.js';
import type { Call } from '../../redis/call.js';
import { semaphoreChannel } from '../../redis/keys.js';
import type { Place } from '../../redis/link.js';
import { RedisPermits } from '../counter.js';
import { RedisClaim } from '../redis-claim.js';
import { semaphore } from './lua.js';

class SemaphoreClaim extends RedisClaim {
  constructor(
    place: Place,
    private readonly permits: number,
  ) {
    super(place);
  }

  protected get channel(): string {
    return semaphoreChannel(this.place.tag);
  }

  protected acquire(): Call {
    const { key, link } = this.place;
    return this.call(semaphore.acquire, [key, this.marker], [this.permits, link.markerLifetime]);
  }

  protected undo(): Call {
    const { key, link } = this.place;
    return this.call(
      semaphore.undo,
      [key, this.marker, `${this.marker}:undo`],
      [this.channel, this.permits, link.markerLifetime],
    );
  }
}

export class RedisSemaphore extends RedisPermits<'drain'> implements StoredSemaphore {
  constructor(place: Place) {
    super(place, semaphore, [place.key], semaphoreChannel(place.tag));
  }

  newClaim(permits: number): Claim {
    return new SemaphoreClaim(this.place, permits);
  }

  drain(): Promise<number> {
    return this.run('drain');
  }
}
