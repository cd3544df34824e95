import { checkOptions, checkPermitIds, fixedLease, isPermitId, leaseTime } from '../config/call-options.js';
import { check, count } from '../config/check.js';
import { quote } from '../core/base/text.js';
import { Busy } from '../core/contract/busy.js';
import { LockNotHeldError } from '../core/contract/errors.js';
import type { WaitOptions } from '../core/contract/options.js';
import type { StoredExpirableSemaphore } from '../core/contract/store.js';
import type { Engine } from './engine.js';
import { Permits } from './permits.js';

/** How long to wait for permits, and how long to keep them. */
export interface ExpirableAcquireOptions extends WaitOptions {
  /**
   * Milliseconds until the permits return by themselves. Nothing renews them; `withPermit` has a watchdog.
   *
   * @default -1, which is never
   */
  leaseTime?: number;
}

type One = ExpirableAcquireOptions & { permits?: undefined };
type Several = ExpirableAcquireOptions & { permits: number };

/**
 * A semaphore whose permits have ids and leases. Any process that has an id can release its permit.
 *
 * @example
 * const exports = redisson.getPermitExpirableSemaphore('exports');
 * await exports.trySetPermits(3);
 * const id = await exports.acquire({ leaseTime: 60_000 });
 * await exports.release(id);
 */
export class PermitExpirableSemaphore extends Permits {
  /** @internal */
  constructor(
    private readonly engine: Engine,
    name: string,
    private readonly stored: StoredExpirableSemaphore,
  ) {
    super(name, stored);
  }

  /**
   * Waits for a permit, and resolves to its id.
   *
   * @example
   * const id = await semaphore.acquire({ waitTime: 5000, leaseTime: 60_000 });
   * @default waitTime: the module's, or else no limit
   * @throws `LockBusyError` if `waitTime` runs out.
   */
  acquire(options?: One): Promise<string>;
  /**
   * Waits for up to 1,000 permits, all or none, and resolves to their ids.
   *
   * @throws `LockBusyError` if `waitTime` runs out.
   */
  acquire(options: Several): Promise<string[]>;
  async acquire(options?: One | Several): Promise<string | string[]> {
    const ids = await this.take(options);
    if (ids instanceof Busy) throw ids.toError();
    return options?.permits === undefined ? ids[0] : ids;
  }

  /**
   * Resolves to a permit's id, or to `null` if none is free.
   *
   * @default waitTime: 0
   */
  tryAcquire(options?: One): Promise<string | null>;
  /**
   * Resolves to the ids of `permits` permits, or to an empty list if too few are free.
   *
   * @default waitTime: 0
   */
  tryAcquire(options: Several): Promise<string[]>;
  async tryAcquire(options?: One | Several): Promise<string | string[] | null> {
    const outcome = await this.take(options, 0);
    const ids = outcome instanceof Busy ? [] : outcome;
    return options?.permits === undefined ? (ids.at(0) ?? null) : ids;
  }

  /**
   * Returns permits to the semaphore, all or none.
   *
   * @throws `LockNotHeldError` if any is unknown or has expired, and `ConfigError` if one is not shaped like an id.
   */
  async release(ids: string | readonly string[]): Promise<void> {
    if (!(await this.stored.release(checkPermitIds(ids, this.name)))) throw this.notHeld();
  }

  /** Returns a permit to the semaphore. False if the id is unknown or has expired. */
  tryRelease(id: string): Promise<boolean>;
  /** Returns permits to the semaphore, all or none, and resolves to how many that was. */
  tryRelease(ids: readonly string[]): Promise<number>;
  async tryRelease(given: string | readonly string[]): Promise<boolean | number> {
    if (!Array.isArray(given)) return isPermitId(given) && this.stored.release([given as string]);
    if (!given.every(isPermitId)) return 0;
    const ids = checkPermitIds(given, this.name);
    return (await this.stored.release(ids)) ? ids.length : 0;
  }

  /** How many permits are held now. */
  acquiredPermits(): Promise<number> {
    return this.stored.acquired();
  }

  /** The total: available and acquired permits together. */
  getPermits(): Promise<number> {
    return this.stored.total();
  }

  /** Sets the total. Permits that are held stay held, so the available count can go below zero. */
  async setPermits(permits: number): Promise<void> {
    await this.stored.setTotal(check(count(0), permits, 'permits', this.name));
  }

  /** Has the permit expire `ms` from now, or with -1 never. False if the id is unknown or has expired. */
  async updateLeaseTime(id: string, ms: number): Promise<boolean> {
    const lease = fixedLease(check(leaseTime, ms, 'The lease', this.name));
    return isPermitId(id) && this.stored.setLease(id, lease ?? Infinity);
  }

  /**
   * Milliseconds until the permit expires, or -1 for never.
   *
   * @throws `LockNotHeldError` if the id is unknown or has expired.
   */
  async getLeaseTime(id: string): Promise<number> {
    const lease = await this.stored.lease(checkPermitIds([id], this.name)[0]);
    if (lease === -2) throw this.notHeld();
    return lease;
  }

  private async take(given: unknown, defaultWaitTime?: number): Promise<string[] | Busy> {
    const { engine, name } = this;
    const { permits = 1, ...options } = checkOptions('acquireExpirable', given, name);
    if (permits === 0) return [];
    const source = this.stored.sourceOf(permits);
    const claim = await engine.wait(
      { kind: 'expirable-semaphore', name, variant: String(permits), source },
      engine.resolve(options, name, defaultWaitTime),
    );
    return claim instanceof Busy ? claim : [...claim.ids];
  }

  private notHeld(): LockNotHeldError {
    const message = `A permit of ${quote(this.name)} has expired or been released already. Use a longer leaseTime, or tryRelease.`;
    return new LockNotHeldError(message, { lockName: this.name });
  }
}
