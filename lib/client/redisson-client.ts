import { checkName } from '../config/call-options.js';
import type { LockBody, LockHandle } from '../core/contract/lock-handle.js';
import type { LockKind, LockOptions } from '../core/contract/options.js';
import { Campaign, type CampaignPlan } from '../election/campaign.js';
import type { Election, ElectionOptions } from '../election/election.js';
import type { LockSnapshot } from '../presence/snapshot.js';
import { detach } from '../tickets/detach.js';
import { resume } from '../tickets/resume.js';
import { multiLock, redLock } from './composite.js';
import type { Engine } from './engine.js';
import { PermitExpirableSemaphore } from './expirable-semaphore.js';
import { type GuardedCall, runGuarded } from './guarded-call.js';
import { CountDownLatch } from './latch.js';
import type { Lock, ReadWriteLock } from './lock.js';
import { LockObject } from './lock-object.js';
import { Semaphore } from './semaphore.js';

const BRAND = Symbol.for('nestjs-redisson:client');

/**
 * Gives out locks and synchronizers by name. Getting one costs no I/O, and throws a `ConfigError` for a name that is
 * empty or over 1024 bytes. `RedissonModule` provides a client, and `Redisson.create` makes one.
 */
export class RedissonClient {
  // Really private, so that logging a client cannot print its credentials.
  readonly #engine: Engine;

  /** @internal */
  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** @internal */
  get engine(): Engine {
    return this.#engine;
  }

  /** @internal */
  get [BRAND](): boolean {
    return true;
  }

  /**
   * False for a test's mock, and true for a client from another copy of the package.
   * @internal
   */
  static is(value: unknown): value is RedissonClient {
    return (value as Partial<RedissonClient> | undefined)?.[BRAND] === true;
  }

  /**
   * The way in for decorators, so that a call runs on the core of the copy of the package that made the client.
   * @internal
   */
  guard(call: GuardedCall, body: LockBody<unknown>): Promise<unknown> {
    return runGuarded(this.#engine, call, body);
  }

  /**
   * The same way in, for `@WhileLeader`.
   * @internal
   */
  campaign(name: string, plan: CampaignPlan): Campaign {
    return new Campaign(this.#engine.lock(name, 'fenced'), plan);
  }

  /** Campaigns for `name`, and calls `body` each time that this process becomes its leader. See `LockService.elect`. */
  elect(name: string, body: LockBody<unknown>, options?: ElectionOptions): Election {
    return this.campaign(name, { duties: [{ body }], options });
  }

  /**
   * The ordinary lock: one holder at a time, reentrant in a scope, with no promise of order between processes.
   *
   * @example
   * await redisson.getLock('stock').withLock(() => this.sell());
   */
  getLock(name: string): Lock {
    return this.lockOf(name, 'plain');
  }

  /** Serves waiters in the order they came, across processes. */
  getFairLock(name: string): Lock {
    return this.lockOf(name, 'fair');
  }

  /** Gives each hold a rising `token`, for the protected resource to check. */
  getFencedLock(name: string): Lock {
    return this.lockOf(name, 'fenced');
  }

  /**
   * Admits many readers or one writer.
   *
   * @example
   * await redisson.getReadWriteLock('prices').readLock().withLock(() => this.quote());
   */
  getReadWriteLock(name: string): ReadWriteLock {
    const read = this.lockOf(name, 'read');
    const write = this.lockOf(name, 'write');
    return { name, readLock: () => read, writeLock: () => write };
  }

  /** Holds all of `locks` or none. They may come from different clients. */
  getMultiLock(...locks: Lock[]): Lock {
    return multiLock(locks);
  }

  /** Holds a majority of `locks`, each on an independent server. */
  getRedLock(...locks: Lock[]): Lock {
    return redLock(locks);
  }

  /** A count of permits that have no owner and never expire. To limit work safely, prefer `LockService.withPermit`. */
  getSemaphore(name: string): Semaphore {
    return new Semaphore(this.#engine, name, this.#engine.store.semaphore(checkName(name)));
  }

  /** A semaphore whose permits each have an id, and can have a lease. */
  getPermitExpirableSemaphore(name: string): PermitExpirableSemaphore {
    return new PermitExpirableSemaphore(this.#engine, name, this.#engine.store.expirableSemaphore(checkName(name)));
  }

  /** A gate that opens, for the waiters of every process, when its count reaches zero. */
  getCountDownLatch(name: string): CountDownLatch {
    return new CountDownLatch(this.#engine, name, this.#engine.store.latch(checkName(name)));
  }

  /** What this client holds and waits for at this moment. It asks nothing of Redis. */
  snapshot(): LockSnapshot {
    return this.#engine.monitor.snapshot();
  }

  /** Parks a held lock for `leaseTime`, and gives the ticket that resumes it. See `LockService.detach`. */
  detach(handle: LockHandle, leaseTime: number): Promise<string> {
    return detach(this.#engine, handle, leaseTime);
  }

  /** Takes over the lock that `ticket` stands for. See `LockService.resume`. */
  resume(ticket: string, options?: LockOptions): Promise<LockHandle> {
    return resume(this.#engine, ticket, options);
  }

  /** Rejects waiters, waits up to `shutdownTimeout` for open holds, and disconnects. A Nest app does this itself. */
  shutdown(): Promise<void> {
    return this.#engine.close();
  }

  private lockOf(name: string, kind: LockKind): Lock {
    return new LockObject([this.#engine.lock(name, kind)]);
  }
}
