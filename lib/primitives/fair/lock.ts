import type { Call } from '../../redis/call.js';
import { lockChannel } from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import { RedisHoldClaim } from '../redis-claim.js';
import type { LockProtocol } from '../redis-lock.js';
import type { Bid } from '../turns/place.js';
import { fair } from './lua.js';
import { type Entry, FairPlace } from './place.js';

/** The attempts of a process's first waiter are its heartbeat, and the wait loop makes one at least once a second. */
class FairClaim extends RedisHoldClaim implements Entry {
  ahead: Entry | undefined;
  behind: Entry | undefined;
  /** The process's waiters, while this is one of them. */
  private entries: FairPlace['entries'] | undefined;
  /** Its heartbeat must begin as this one leaves the queue. */
  private successor = '';
  private wasLast = false;

  constructor(
    redisKey: RedisKey,
    private readonly allowance: number,
    protected override readonly place: FairPlace | undefined,
  ) {
    super(redisKey, place);
  }

  override abandon(): Promise<void> {
    this.successor = this.ahead ? '' : (this.behind?.storedId ?? '');
    this.wasLast = !this.behind;
    this.leaveEntries();
    return super.abandon();
  }

  protected override get waitsInRedis(): boolean {
    return true;
  }

  protected get channel(): string {
    return `${lockChannel(this.redisKey.tag)}:${this.holderId}`;
  }

  protected acquire(lease: number, bid: Bid): Call {
    const isHeartbeat = this.entries?.first === this;
    if (!this.entries && bid[1] !== 'try') (this.entries = this.place?.entries)?.push(this);
    const [next, last] = isHeartbeat && this.behind ? [this.behind, this.entries?.last] : [];
    const args = [this.holderId, lease, this.allowance, next?.storedId ?? '', last?.storedId ?? '', ...bid];
    return this.call(isHeartbeat ? fair.acquireAgain : fair.acquire, [this.redisKey.key], args);
  }

  protected override onGranted(): void {
    this.leaveEntries();
  }

  protected sendRenewal(lease: number): Call {
    return this.call(fair.renew, [this.redisKey.key], [this.holderId, lease]);
  }

  protected sendRelease(keepFor: number): Call {
    const args = [this.holderId, keepFor, this.allowance, this.successor, Number(this.wasLast)];
    return this.call(fair.release, [this.redisKey.key], args);
  }

  private leaveEntries(): void {
    this.entries?.remove(this);
    this.entries = undefined;
  }
}

/** `allowance` is Redisson's `fairLockWaitTimeout`. */
export function fairLock(allowance: number): LockProtocol {
  return {
    newPlace: (redisKey, callers) => new FairPlace(redisKey, callers),
    newClaim: (redisKey, place) => new FairClaim(redisKey, allowance, place as FairPlace | undefined),
    evict: ({ transport, name, key }, [holder]) => transport.call(fair.evict, name, [key], [holder]),
  };
}
