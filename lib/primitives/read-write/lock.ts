import type { Call } from '../../redis/call.js';
import { readerKey, readWriteChannel, waitingWriterKey } from '../../redis/keys.js';
import { isStillHeld, RedisHoldClaim } from '../redis-claim.js';
import type { LockProtocol } from '../redis-lock.js';
import { readWrite } from './lua.js';

abstract class ReadWriteClaim extends RedisHoldClaim {
  protected get channel(): string {
    return readWriteChannel(this.place.tag);
  }

  protected get reader(): string {
    return readerKey(this.place.tag, this.owner);
  }

  protected prolong(lease: number): Call {
    return this.call(readWrite.renew, [this.place.key, this.reader], [this.owner, lease]);
  }

  protected giveBack(keepFor: number): Call {
    const { key, tag } = this.place;
    return this.call(
      readWrite.release,
      [key, this.reader, waitingWriterKey(tag)],
      [this.owner, keepFor, tag, this.channel],
    );
  }
}

class ReadClaim extends ReadWriteClaim {
  protected acquire(lease: number): Call {
    const { key, tag } = this.place;
    return this.call(readWrite.read, [key, this.marker, this.reader, waitingWriterKey(tag)], [this.owner, lease]);
  }
}

class WriteClaim extends ReadWriteClaim {
  protected override readonly waitsInRedis = true;

  downgrade(): Promise<boolean> {
    return isStillHeld(this.call(readWrite.downgrade, [this.place.key, this.reader], [this.owner, this.channel]));
  }

  protected acquire(lease: number, willWait: boolean): Call {
    const { key, tag } = this.place;
    return this.call(
      readWrite.write,
      [key, this.marker, waitingWriterKey(tag)],
      [this.owner, lease, tag, Number(willWait)],
    );
  }
}

const evict: LockProtocol['evict'] = ({ link, name, key, tag }, holders) =>
  link.call(readWrite.evict, name, [key], [JSON.stringify(holders), tag, readWriteChannel(tag)]);

export const readLock: LockProtocol = { mode: 'read', newClaim: (place) => new ReadClaim(place), evict };
export const writeLock: LockProtocol = { mode: 'write', newClaim: (place) => new WriteClaim(place), evict };
