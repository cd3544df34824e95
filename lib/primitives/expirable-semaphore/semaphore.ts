import { newPermitId, type PermitsClaim, type StoredExpirableSemaphore } from '../../core/store.js';
import type { Call } from '../../redis/call.js';
import { permitsKey, semaphoreChannel } from '../../redis/keys.js';
import type { Place } from '../../redis/link.js';
import { RedisPermits } from '../counter.js';
import { RedisHoldClaim } from '../redis-claim.js';
import { expirable } from './lua.js';

const keysOf = ({ key, tag }: Place) => [key, permitsKey(tag)];

export class RedisPermitsClaim extends RedisHoldClaim implements PermitsClaim {
  readonly ids: readonly string[];

  constructor(
    place: Place,
    permits: number,
    private readonly total?: number,
    private readonly newTotal?: () => number | undefined,
  ) {
    super(place);
    this.ids = Array.from({ length: permits }, newPermitId);
  }

  protected get channel(): string {
    return semaphoreChannel(this.place.tag);
  }

  protected acquire(lease: number): Call {
    const args = [this.channel, this.ids.join(''), lease, this.total ?? '', this.newTotal?.() ?? ''];
    return this.call(expirable.acquire, [...keysOf(this.place), this.marker], args);
  }

  protected prolong(lease: number): Call {
    return this.call(expirable.renew, keysOf(this.place), [this.channel, this.ids[0], lease]);
  }

  protected giveBack(): Call {
    return this.call(expirable.giveBack, keysOf(this.place), [this.channel, this.ids.join('')]);
  }
}

export class RedisExpirableSemaphore extends RedisPermits<keyof typeof expirable> implements StoredExpirableSemaphore {
  constructor(place: Place) {
    super(place, expirable, keysOf(place), semaphoreChannel(place.tag));
  }

  newClaim(permits: number): PermitsClaim {
    return new RedisPermitsClaim(this.place, permits);
  }

  async release(ids: readonly string[]): Promise<boolean> {
    return (await this.run('release', ids.join(''))) === 1;
  }

  acquired(): Promise<number> {
    return this.run('acquired');
  }

  total(): Promise<number> {
    return this.run('total');
  }

  async setTotal(total: number): Promise<void> {
    await this.run('setTotal', total);
  }

  async setLease(id: string, lease: number): Promise<boolean> {
    return (await this.run('setLease', id, lease)) === 1;
  }

  lease(id: string): Promise<number> {
    return this.run('lease', id);
  }
}
