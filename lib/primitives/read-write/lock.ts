import type { Outcome } from '../../core/contract/claim.js';
import type { Call } from '../../redis/call.js';
import {
  processQueueKey,
  readerKey,
  readerSweepKey,
  readWriteChannel,
  turnKey,
  waitingWriterKey,
} from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import { isStillHeld, RedisHoldClaim } from '../redis-claim.js';
import type { LockProtocol } from '../redis-lock.js';
import { TurnTakingClaim } from '../turns/claim.js';
import { readWrite } from './lua.js';

function renew({ transport, name, key, tag }: RedisKey, holderId: string, lease: number): Call {
  return transport.call(readWrite.renew, name, [key, readerKey(tag, holderId)], [holderId, lease]);
}

function release({ transport, name, key, tag }: RedisKey, holderId: string, keepFor: number, rejoiner = ''): Call {
  return transport.call(
    readWrite.release,
    name,
    [key, readerKey(tag, holderId), waitingWriterKey(tag), readerSweepKey(tag), processQueueKey(tag), turnKey(tag)],
    [holderId, keepFor, tag, readWriteChannel(tag), rejoiner],
  );
}

class ReadClaim extends RedisHoldClaim {
  protected get channel(): string {
    return readWriteChannel(this.redisKey.tag);
  }

  protected acquire(lease: number): Call {
    const { key, tag } = this.redisKey;
    const keys = [key, this.marker, readerKey(tag, this.holderId), waitingWriterKey(tag)];
    return this.call(readWrite.read, keys, [this.holderId, lease]);
  }

  protected sendRenewal(lease: number): Call {
    return renew(this.redisKey, this.holderId, lease);
  }

  protected sendRelease(keepFor: number): Call {
    return release(this.redisKey, this.holderId, keepFor);
  }
}

function sawOnlyDeadReaders(answer: Outcome): boolean {
  return answer.is === 'refused' && answer.holder === undefined && answer.retryIn !== undefined && !answer.queued;
}

class WriteClaim extends TurnTakingClaim {
  /** One call removes only so many dead readers. Busy must mean that a live one was seen, so this asks until it knows. */
  override attempt(lease: number, willWait: boolean, timesPassedOver?: number): Promise<Outcome> {
    return super
      .attempt(lease, willWait, timesPassedOver)
      .then((answer) => (sawOnlyDeadReaders(answer) ? this.attempt(lease, willWait, timesPassedOver) : answer));
  }

  downgrade(): Promise<boolean> {
    const { key, tag } = this.redisKey;
    const keys = [key, readerKey(tag, this.holderId), processQueueKey(tag), turnKey(tag)];
    return isStillHeld(this.call(readWrite.downgrade, keys, [this.holderId, this.channel]));
  }

  protected get channel(): string {
    return readWriteChannel(this.redisKey.tag);
  }

  protected override get waitsInRedis(): boolean {
    return true;
  }

  /** A writer that has become a reader may be outlasted by other readers, such as Java's. */
  protected override callsNext(holder: string): boolean {
    return holder.endsWith(':write') && super.callsNext(holder);
  }

  protected acquire(lease: number, willWait: boolean): Call {
    const { key, tag, transport } = this.redisKey;
    return this.call(
      readWrite.write,
      [key, this.marker, waitingWriterKey(tag), readerSweepKey(tag), processQueueKey(tag), turnKey(tag)],
      [this.holderId, lease, tag, transport.clientId, this.intent(willWait)],
    );
  }

  protected sendRenewal(lease: number): Call {
    return renew(this.redisKey, this.holderId, lease);
  }

  protected sendRelease(keepFor: number, rejoin: boolean): Call {
    return release(this.redisKey, this.holderId, keepFor, this.rejoiner(rejoin));
  }
}

const evict: LockProtocol['evict'] = ({ transport, name, key, tag }, holders) =>
  transport.call(
    readWrite.evict,
    name,
    [key, processQueueKey(tag), turnKey(tag)],
    [JSON.stringify(holders), tag, readWriteChannel(tag)],
  );

export const readLock: LockProtocol = { mode: 'read', newClaim: (redisKey) => new ReadClaim(redisKey), evict };
export const writeLock: LockProtocol = { mode: 'write', newClaim: (redisKey) => new WriteClaim(redisKey), evict };
