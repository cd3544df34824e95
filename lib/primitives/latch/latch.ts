import { type Claim, NOT_NEEDED, outageOf } from '../../core/contract/claim.js';
import { nextHolderId } from '../../core/contract/holder-id.js';
import type { LatchState, StoredLatch } from '../../core/contract/store.js';
import type { Call } from '../../redis/call.js';
import { latchChannel, latchRoundKey } from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import { RedisCounter } from '../counter.js';
import { latch } from './lua.js';

const keysOf = ({ key, tag }: RedisKey) => [key, latchRoundKey(tag)];

export class RedisLatch extends RedisCounter<'countDown'> implements StoredLatch {
  constructor(redisKey: RedisKey) {
    super(redisKey, latch, keysOf(redisKey), latchChannel(redisKey.key));
  }

  newClaim(accepts: (state: LatchState) => boolean): Claim {
    const { transport, name, key } = this.redisKey;
    let call: Call | undefined;
    return {
      attempt: () => {
        call = transport.call(latch.state, name, keysOf(this.redisKey));
        return call.reply.then((reply) => {
          const [count, round] = reply as [number?, string?];
          if (count === undefined) return NOT_NEEDED;
          return { is: accepts({ isOpen: count <= 0, round: round || undefined }) ? 'granted' : 'refused' };
        }, outageOf);
      },
      withdraw: () => call?.withdraw([]),
      watch: (wake) => transport.watch(latchChannel(key), wake),
      whenReachable: (retry) => transport.whenReachable(key, retry),
      abandon: () => Promise.resolve(),
    };
  }

  override async trySet(count: number): Promise<boolean> {
    return (await this.run('trySet', ...this.nextRound(), count)) === 1;
  }

  async countDown(): Promise<void> {
    await this.run('countDown', ...this.nextRound());
  }

  override async delete(): Promise<boolean> {
    return (await this.run('delete', ...this.nextRound())) === 1;
  }

  /** The key of a round lasts as long as a marker, which is longer than a waiter can go without asking. */
  private nextRound(): [id: string, timeToLive: number] {
    return [nextHolderId(), this.redisKey.transport.markerLifetime];
  }
}
