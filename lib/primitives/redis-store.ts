import { systemClock } from '../core/base/clock.js';
import type { ClaimSource } from '../core/contract/claim.js';
import type { LockKind } from '../core/contract/options.js';
import type { ParkedKind } from '../core/contract/parking.js';
import type { PermitTotal, Store } from '../core/contract/store.js';
import type { RedisTransport } from '../redis/transport.js';
import { RedisExpirableSemaphore } from './expirable-semaphore/semaphore.js';
import { fairLock } from './fair/lock.js';
import { fencedLock } from './fenced/lock.js';
import { RedisLatch } from './latch/latch.js';
import { RedisParking } from './parking/parking.js';
import { plainLock } from './plain/lock.js';
import { RedisPresence } from './presence.js';
import { readLock, writeLock } from './read-write/lock.js';
import { type LockProtocol, RedisLock } from './redis-lock.js';
import { RedisSemaphore } from './semaphore/semaphore.js';

interface RedisStoreSettings {
  readonly keyPrefix: string;
  readonly fairLockWaitTimeout: number;
  readonly counterTtl: number | undefined;
}

export class RedisStore implements Store {
  readonly clock = systemClock;
  readonly presence: RedisPresence;
  private readonly protocols: Record<LockKind, LockProtocol>;
  /** 0 if counters stay for ever. */
  private readonly counterTtl: number;

  constructor(
    protected readonly transport: RedisTransport,
    { keyPrefix, fairLockWaitTimeout, counterTtl = 0 }: RedisStoreSettings,
  ) {
    this.presence = new RedisPresence(transport, keyPrefix);
    this.counterTtl = counterTtl;
    this.protocols = {
      plain: plainLock,
      fenced: fencedLock(counterTtl),
      fair: fairLock(fairLockWaitTimeout),
      read: readLock,
      write: writeLock,
    };
  }

  lock(kind: LockKind, name: string): RedisLock {
    return new RedisLock(this.protocols[kind], this.transport.keyOf(name));
  }

  permit(name: string, latestTotal: () => PermitTotal, weight: number): ClaimSource {
    return this.expirableSemaphore(name).heldSourceOf(weight, this.counterTtl, latestTotal);
  }

  parking(kind: ParkedKind, name: string, parkedId: string): RedisParking {
    const counterTtl = kind === 'fenced' ? this.counterTtl : 0;
    return new RedisParking({ redisKey: this.transport.keyOf(name), kind, parkedId, counterTtl });
  }

  semaphore(name: string): RedisSemaphore {
    return new RedisSemaphore(this.transport.keyOf(name));
  }

  expirableSemaphore(name: string): RedisExpirableSemaphore {
    return new RedisExpirableSemaphore(this.transport.keyOf(name));
  }

  latch(name: string): RedisLatch {
    return new RedisLatch(this.transport.keyOf(name));
  }

  ping(): Promise<void> {
    return this.transport.ping('writes');
  }

  async close(deadline: number): Promise<void> {
    await this.transport.counterWrites.idle(deadline);
    this.transport.close();
  }
}
