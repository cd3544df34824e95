import { checkOptions } from '../config/call-options.js';
import { Busy } from '../core/contract/busy.js';
import type { WaitOptions } from '../core/contract/options.js';
import type { StoredSemaphore } from '../core/contract/store.js';
import type { Engine } from './engine.js';
import { Permits } from './permits.js';

/** How many permits to take, and how long to wait for them. */
export interface AcquireOptions extends WaitOptions {
  /**
   * How many to take, all or none.
   *
   * @default 1
   */
  permits?: number;
}

/**
 * A count of permits with no owners and no leases: those of a process that dies are gone. To limit how many callers
 * run at once, prefer `withPermit`.
 *
 * @example
 * const credits = redisson.getSemaphore('credits');
 * await credits.trySetPermits(100);
 * if (await credits.tryAcquire({ permits: 5 })) await send();
 */
export class Semaphore extends Permits {
  /** @internal */
  constructor(
    private readonly engine: Engine,
    name: string,
    private readonly stored: StoredSemaphore,
  ) {
    super(name, stored);
  }

  /**
   * Waits for permits, and takes them.
   *
   * @example
   * await semaphore.acquire({ permits: 2, waitTime: 5000 });
   * @default permits: 1; waitTime: the module's, or else no limit
   * @throws `LockBusyError` if `waitTime` runs out.
   */
  async acquire(options?: AcquireOptions): Promise<void> {
    const busy = await this.take(options);
    if (busy) throw busy.toError();
  }

  /**
   * Takes permits, or resolves to false if too few are free.
   *
   * @default permits: 1; waitTime: 0
   */
  async tryAcquire(options?: AcquireOptions): Promise<boolean> {
    return !(await this.take(options, 0));
  }

  /**
   * Adds permits, whether or not the caller took any. It creates a semaphore that does not exist.
   *
   * @default permits: 1
   * @throws `RedisUnavailableError` after `outageTimeout`. The permits may then have been added or not.
   */
  async release(options?: { permits?: number }): Promise<void> {
    await this.add(options, false);
  }

  /**
   * Adds permits only if the semaphore exists, and resolves to whether it added any.
   *
   * @default permits: 1
   */
  releaseIfExists(options?: { permits?: number }): Promise<boolean> {
    return this.add(options, true);
  }

  /** Takes all that are available, and says how many that was. */
  drainPermits(): Promise<number> {
    return this.stored.drain();
  }

  private async take(given: AcquireOptions | undefined, defaultWaitTime?: number): Promise<Busy | undefined> {
    const { engine, name } = this;
    const { permits = 1, ...options } = checkOptions('acquire', given, name);
    if (permits === 0) return undefined;
    const source = this.stored.sourceOf(permits);
    // A queue for each size of request, so that one that cannot be met does not hold up the others.
    const outcome = await engine.wait(
      { kind: 'semaphore', name, variant: String(permits), source },
      engine.resolve(options, name, defaultWaitTime),
    );
    return outcome instanceof Busy ? outcome : undefined;
  }

  private async add(options: unknown, onlyIfSet: boolean): Promise<boolean> {
    const { permits = 1 } = checkOptions('release', options, this.name);
    return permits > 0 && this.stored.add(permits, onlyIfSet);
  }
}
