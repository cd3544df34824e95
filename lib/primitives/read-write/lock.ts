import type { Outcome } from '../../core/contract/claim.js';
import { turnTakingIdOf } from '../../core/contract/holder-id.js';
import type { Call } from '../../redis/call.js';
import { readerKey, readerSweepKey, readWriteChannel, waitingWriterKey } from '../../redis/keys.js';
import { plain } from '../plain/lua.js';
import { isStillHeld, RedisHoldClaim } from '../redis-claim.js';
import type { LockProtocol } from '../redis-lock.js';
import type { Bid } from '../turns/place.js';
import { readWrite } from './lua.js';
import { ReaderPlace, WriterPlace } from './place.js';

/** A writer is released as a reader is, since it may have become one. */
class ReadClaim extends RedisHoldClaim {
  protected get channel(): string {
    return readWriteChannel(this.redisKey.tag);
  }

  protected get readerKey(): string {
    return readerKey(this.redisKey.tag, this.holderId);
  }

  protected acquire(lease: number, bid: Bid): Call {
    const { key, tag } = this.redisKey;
    const keys = [key, this.marker, this.readerKey, waitingWriterKey(tag)];
    return this.call(readWrite.read, keys, [this.holderId, lease, ...bid]);
  }

  protected sendRenewal(lease: number): Call {
    return this.call(readWrite.renew, [this.redisKey.key, this.readerKey], [this.holderId, lease]);
  }

  protected sendRelease(keepFor: number, rejoin: boolean): Call {
    const { key, tag } = this.redisKey;
    const keys = [key, this.readerKey, waitingWriterKey(tag), readerSweepKey(tag)];
    return this.call(readWrite.release, keys, [this.holderId, keepFor, this.channel, ...this.rejoiner(rejoin)]);
  }
}

class WriteClaim extends ReadClaim {
  private sawOnlyDeadReaders = false;
  private mayBeReader = false;

  /** One call removes only so many dead readers. Busy must mean that a live one was seen, so this asks until it knows. */
  override attempt(lease: number, willWait: boolean, isLastTry?: boolean): Promise<Outcome> {
    this.sawOnlyDeadReaders = false;
    return super
      .attempt(lease, willWait, isLastTry)
      .then((outcome) => (this.sawOnlyDeadReaders ? this.attempt(lease, willWait, isLastTry) : outcome));
  }

  /** A downgrade can overtake a renewal, which then finds no writer. */
  override async renew(lease: number): Promise<boolean> {
    const wasWriter = !this.mayBeReader;
    return (await super.renew(lease)) || (wasWriter && this.mayBeReader && super.renew(lease));
  }

  downgrade(): Promise<boolean> {
    this.mayBeReader = true;
    const keys = [this.redisKey.key, this.readerKey];
    return isStillHeld(this.call(readWrite.downgrade, keys, [this.holderId, this.channel]));
  }

  protected override get holderId(): string {
    return turnTakingIdOf(this.serial);
  }

  protected override get waitsInRedis(): boolean {
    return true;
  }

  /** With the lock's key alone, it can be renewed while its slot is moving. */
  protected override sendRenewal(lease: number): Call {
    if (this.mayBeReader) return super.sendRenewal(lease);
    return this.call(plain.renew, [this.redisKey.key], [`${this.holderId}:write`, lease]);
  }

  protected override refused(reply: [number, string?]): Outcome {
    this.sawOnlyDeadReaders = reply.length === 1 && reply[0] === 0;
    return super.refused(reply);
  }

  protected override acquire(lease: number, bid: Bid): Call {
    const { key, tag } = this.redisKey;
    const keys = [key, this.marker, waitingWriterKey(tag), readerSweepKey(tag)];
    return this.call(readWrite.write, keys, [this.holderId, lease, ...bid]);
  }
}

const evict: LockProtocol['evict'] = ({ transport, name, key, tag }, holders) =>
  transport.call(readWrite.evict, name, [key], [JSON.stringify(holders), readWriteChannel(tag)]);

export const readLock: LockProtocol = {
  mode: 'read',
  newPlace: (redisKey, callers) => new ReaderPlace(redisKey, callers),
  newClaim: (redisKey, place) => new ReadClaim(redisKey, place),
  evict,
};

export const writeLock: LockProtocol = {
  mode: 'write',
  newPlace: (redisKey, callers) => new WriterPlace(redisKey, callers),
  newClaim: (redisKey, place) => new WriteClaim(redisKey, place),
  evict,
};
