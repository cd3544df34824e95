import type { Call } from '../../redis/call.js';
import { lockChannel } from '../../redis/keys.js';
import type { Operation } from '../../redis/script.js';
import { RedisHoldClaim } from '../redis-claim.js';
import type { LockProtocol } from '../redis-lock.js';
import { plain } from './lua.js';

export class PlainClaim extends RedisHoldClaim {
  protected get script(): Record<'renew' | 'release', Operation> {
    return plain;
  }

  protected get channel(): string {
    return lockChannel(this.place.tag);
  }

  protected acquire(lease: number): Call {
    return this.call(plain.acquire, [this.place.key, this.marker], [this.owner, lease]);
  }

  protected prolong(lease: number): Call {
    return this.call(this.script.renew, [this.place.key], [this.owner, lease]);
  }

  protected giveBack(keepFor: number): Call {
    return this.call(this.script.release, [this.place.key], [this.owner, keepFor, this.channel]);
  }
}

export const plainLock: LockProtocol = {
  newClaim: (place) => new PlainClaim(place),
  evict: ({ link, name, key, tag }, [holder]) => link.call(plain.evict, name, [key], [holder, lockChannel(tag)]),
};
