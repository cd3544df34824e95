import type { Claim } from '../../core/claim.js';
import type { StoredLatch } from '../../core/store.js';
import { latchChannel } from '../../redis/keys.js';
import type { Place } from '../../redis/link.js';
import { RedisCounter } from '../counter.js';
import { latch } from './lua.js';

export class RedisLatch extends RedisCounter<'countDown'> implements StoredLatch {
  constructor(place: Place) {
    super(place, latch, [place.key], latchChannel(place.key));
  }

  newClaim(): Claim {
    const { link, name, key } = this.place;
    return {
      attempt: async () => ({ granted: (await link.call(latch.isOpen, name, [key]).reply) === 1 }),
      watch: (wake) => link.watch(latchChannel(key), wake),
      abandon: () => Promise.resolve(),
    };
  }

  async countDown(): Promise<void> {
    await this.run('countDown');
  }
}
