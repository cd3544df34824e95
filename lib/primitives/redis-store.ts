import type { ClaimSource } from '../core/claim.js';
import type { LockKind } from '../core/options.js';
import type { Store, StoredExpirableSemaphore, StoredLatch, StoredSemaphore } from '../core/store.js';
import type { Link } from '../redis/link.js';
import { RedisExpirableSemaphore, RedisPermitsClaim } from './expirable-semaphore/semaphore.js';
import { fairLock } from './fair/lock.js';
import { fencedLock } from './fenced/lock.js';
import { RedisLatch } from './latch/latch.js';
import { plainLock } from './plain/lock.js';
import { readLock, writeLock } from './read-write/lock.js';
import { type LockProtocol, RedisLock } from './redis-lock.js';
import { RedisSemaphore } from './semaphore/semaphore.js';

export class RedisStore implements Store {
  private readonly protocols: Record<LockKind, LockProtocol>;

  constructor(
    private readonly link: Link,
    fairLockWaitTimeout: number,
  ) {
    this.protocols = {
      plain: plainLock,
      fenced: fencedLock,
      fair: fairLock(fairLockWaitTimeout),
      read: readLock,
      write: writeLock,
    };
  }

  lock(kind: LockKind, name: string): RedisLock {
    return new RedisLock(this.protocols[kind], this.link.place(name));
  }

  permit(name: string, total: number, newTotal: () => number | undefined): ClaimSource {
    const place = this.link.place(name);
    return { newClaim: () => new RedisPermitsClaim(place, 1, total, newTotal) };
  }

  semaphore(name: string): StoredSemaphore {
    return new RedisSemaphore(this.link.place(name));
  }

  expirableSemaphore(name: string): StoredExpirableSemaphore {
    return new RedisExpirableSemaphore(this.link.place(name));
  }

  latch(name: string): StoredLatch {
    return new RedisLatch(this.link.place(name));
  }

  ping(): Promise<void> {
    return this.link.ping();
  }

  async close(deadline: number): Promise<void> {
    await this.link.counterWrites.idle(deadline);
    this.link.close();
  }
}
