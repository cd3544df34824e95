import type { ClaimSource } from '../../core/contract/claim.js';
import {
  newPermitIds,
  type PermitsClaim,
  type PermitTotal,
  type StoredExpirableSemaphore,
} from '../../core/contract/store.js';
import type { Call } from '../../redis/call.js';
import { counterTtlKey, permitsKey, semaphoreChannel } from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import { RedisPermits } from '../counter.js';
import { RedisHoldClaim } from '../redis-claim.js';
import type { PermitPlace } from '../turns/permit-place.js';
import type { Bid } from '../turns/place.js';
import { expirable } from './lua.js';

const keysOf = ({ key, tag }: RedisKey) => [key, permitsKey(tag), counterTtlKey(tag)];

class RedisPermitsClaim extends RedisHoldClaim implements PermitsClaim {
  constructor(
    redisKey: RedisKey,
    readonly ids: readonly string[],
    protected override readonly place: PermitPlace | undefined,
  ) {
    super(redisKey, place);
  }

  override get storedId(): string {
    return this.ids[0];
  }

  protected get channel(): string {
    return semaphoreChannel(this.redisKey.tag);
  }

  protected acquire(lease: number, bid: Bid): Call {
    return this.sendAcquire(lease, bid, 0, undefined);
  }

  protected sendAcquire(lease: number, bid: Bid, counterTtl: number, total: PermitTotal | undefined): Call {
    const replacesTotal = total !== undefined && !total.isStored;
    const args = [this.channel, this.ids.join(''), lease, counterTtl, total?.permits ?? '', Number(replacesTotal)];
    const turn = [...bid, Number(total !== undefined), this.place?.hasMore(bid) ?? 0];
    return this.call(expirable.acquire, [...keysOf(this.redisKey), this.marker], [...args, ...turn]);
  }

  protected sendRenewal(lease: number): Call {
    return this.call(expirable.renew, keysOf(this.redisKey), [this.channel, this.ids.join(''), lease]);
  }

  protected sendRelease(): Call {
    return this.call(expirable.release, keysOf(this.redisKey), [this.channel, this.ids.join('')]);
  }
}

/** The permits of a `withPermit` call, whose attempts also set the total. */
class HeldPermitClaim extends RedisPermitsClaim {
  constructor(
    redisKey: RedisKey,
    weight: number,
    place: PermitPlace | undefined,
    private readonly counterTtl: number,
    private readonly latestTotal: () => PermitTotal,
  ) {
    super(redisKey, newPermitIds(weight, true), place);
  }

  protected override acquire(lease: number, bid: Bid): Call {
    const total = this.latestTotal();
    const call = this.sendAcquire(lease, bid, this.counterTtl, total);
    // If it fails, which `attempt` reports, or is withdrawn, the total stays for the next attempt to set.
    call.reply.then(
      (reply) => (total.isStored ||= reply !== call.standIn),
      () => undefined,
    );
    return call;
  }
}

export class RedisExpirableSemaphore extends RedisPermits<keyof typeof expirable> implements StoredExpirableSemaphore {
  constructor(redisKey: RedisKey) {
    super(redisKey, expirable, keysOf(redisKey), semaphoreChannel(redisKey.tag));
  }

  sourceOf(permits: number): ClaimSource<PermitsClaim> {
    return {
      newPlace: (callers) => this.newPlace(callers, permits),
      newClaim: (place?: PermitPlace) => new RedisPermitsClaim(this.redisKey, newPermitIds(permits, false), place),
    };
  }

  /** For permits that are held like locks. */
  heldSourceOf(weight: number, counterTtl: number, latestTotal: () => PermitTotal): ClaimSource {
    return {
      newPlace: (callers) => this.newPlace(callers, weight),
      newClaim: (place?: PermitPlace) => new HeldPermitClaim(this.redisKey, weight, place, counterTtl, latestTotal),
    };
  }

  async release(ids: readonly string[]): Promise<boolean> {
    return (await this.run('releaseByIds', ids.join(''))) === 1;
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
