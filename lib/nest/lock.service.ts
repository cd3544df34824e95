import { Inject, Injectable } from '@nestjs/common';
import type { Observable, ObservableInput } from 'rxjs';
import { LockObject } from '../client/lock-object.js';
import { RedissonClient } from '../client/redisson-client.js';
import { checkExclusive, checkOptions } from '../config/call-options.js';
import { acquire, runLocked } from '../core/acquire.js';
import { Busy } from '../core/contract/busy.js';
import { ConfigError } from '../core/contract/errors.js';
import type { LockBody, LockHandle } from '../core/contract/lock-handle.js';
import type { LockKind, LockOptions } from '../core/contract/options.js';
import { nameOf } from '../core/session/lock-ref.js';
import type { Election, ElectionOptions } from '../election/election.js';
import type { FlightOptions, Loader } from '../flight/options.js';
import { checkFlightOptions } from '../flight/schema.js';
import { forceUnlock, inspect, list } from '../inspection/calls.js';
import type { LockReport } from '../inspection/report.js';
import type { LockSnapshot } from '../presence/snapshot.js';
import { renew } from '../tickets/renew.js';
import { noteIfCancelled, runCancellable } from './cancelled-wait.js';
import { lockedObservable } from './locked-observable.js';

/** One name, or several to hold together. */
export type LockNames = string | readonly string[];

/** The options of a call that takes a lock by its name. */
export interface NamedLockOptions extends LockOptions {
  /**
   * Which kind of lock the name is. Every user of a name must agree on it.
   * @default 'plain'
   */
  kind?: LockKind;
}

/** The options of `withPermit`. */
export interface PermitOptions extends Omit<LockOptions, 'holdAtLeast'> {
  /** How many bodies may run at once, in all processes together. The latest caller's number counts. */
  permits: number;
  /**
   * How many of the permits this call takes, up to 1,000: all or none, renewed and lost together.
   * @default 1
   */
  weight?: number;
}

/** Locks by name. `RedissonModule` provides it. */
@Injectable()
export class LockService {
  /** Nest makes one for each module. With no Nest app, pass a client from `Redisson.create`. */
  constructor(@Inject(RedissonClient) private readonly client: RedissonClient) {}

  /**
   * Waits for the lock, runs `body` in a scope that can re-enter it, and releases when `body` settles.
   *
   * @example
   * await this.locks.withLock(`product-${id}`, ({ signal }) => this.reserve(id, signal), { waitTime: 5_000 });
   *
   * @throws `LockBusyError` if `waitTime` runs out.
   * @throws `LockLostError` if the lock ended before `body` did.
   * @throws `RedisUnavailableError` if Redis stays out of reach.
   */
  withLock<T>(names: LockNames, body: LockBody<T>, options?: NamedLockOptions): Promise<T> {
    // Not an async function, to spare the hottest path two promises.
    try {
      const { refs, resolved } = this.prepare(names, options);
      return runCancellable(resolved.signal, body, (watched) => runLocked(refs, resolved, watched));
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  /**
   * Holds the lock for each subscription, from before `source` is called until its Observable ends. It fails as
   * `withLock` does, and emits nothing after a loss. Unsubscribing releases the lock and aborts the handle's `signal`.
   *
   * @example
   * intercept(context: ExecutionContext, next: CallHandler) {
   *   return this.locks.observe('stock', () => next.handle());
   * }
   */
  observe<T>(
    names: LockNames,
    source: (handle: LockHandle) => PromiseLike<Observable<T>> | ObservableInput<T>,
    options?: NamedLockOptions,
  ): Observable<T> {
    return lockedObservable(() => {
      if (typeof source !== 'function')
        throw new ConfigError('observe() takes a function that gives the Observable, as in () => next.handle().');
      return { client: this.client, call: { names, options: checkNamedOptions(names, options) } };
    }, source);
  }

  /**
   * Waits for the lock and gives its handle, for the caller to release. It opens no scope: a second `lock()` waits.
   *
   * @example
   * await using handle = await this.locks.lock('report');
   *
   * @throws `LockBusyError` if `waitTime` runs out.
   * @throws `RedisUnavailableError` if Redis stays out of reach.
   */
  async lock(names: LockNames, options?: NamedLockOptions): Promise<LockHandle> {
    const { refs, resolved } = this.prepare(names, options);
    const handle = await noteIfCancelled(acquire(refs, resolved), resolved.signal);
    if (handle instanceof Busy) throw handle.toError();
    return handle;
  }

  /**
   * As `lock`, but resolves to `null` if the lock is busy. `waitTime` defaults to 0.
   *
   * @example
   * await using handle = await this.locks.tryLock('report');
   * if (!handle) return;
   *
   * @throws `RedisUnavailableError` if Redis is out of reach: that is never taken for busy.
   */
  async tryLock(names: LockNames, options?: NamedLockOptions): Promise<LockHandle | null> {
    const { refs, resolved } = this.prepare(names, options, 0);
    const handle = await noteIfCancelled(acquire(refs, resolved), resolved.signal);
    return handle instanceof Busy ? null : handle;
  }

  /**
   * Gives the stored result for `name`. If there is none, one caller in all processes runs `load`, and the others wait
   * for its result. Each gets its own parsed copy.
   *
   * @example
   * await this.locks.singleFlight(`product-${id}`, ({ signal }) => this.load(id, signal), { ttl: 60_000 });
   *
   * @throws What `load` threw, also to the callers who were waiting for it in that process.
   * @throws `LockBusyError` if `waitTime` runs out while another caller loads.
   * @throws `ConfigError` if the result cannot be serialised, would be emptied by that, or is over 8 MiB.
   * @throws `RedisUnavailableError` if Redis stays out of reach, unless `onUnavailable` is `'load'`.
   */
  singleFlight<T>(name: string, load: Loader<T>, options: FlightOptions<T>): Promise<T> {
    // Not an async function, to spare a hit two promises.
    try {
      const checked = checkFlightOptions(options, name);
      return noteIfCancelled(this.client.engine.flights.get(name, load, checked) as Promise<T>, checked.signal);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  /**
   * Removes the result of a single flight. No call that starts after this has resolved gets a result whose load began
   * before it. Call it after the change is committed.
   *
   * @throws `RedisUnavailableError` if Redis is out of reach for `outageTimeout`. The result may still be there.
   */
  forget(name: string): Promise<void> {
    return this.client.engine.flights.forget(name);
  }

  /** Whether anyone holds it, as any kind; for a list, any of them. */
  async isLocked(names: LockNames): Promise<boolean> {
    return new LockObject(this.client.engine.locks(names)).isLocked();
  }

  /**
   * Runs `body` holding one of `permits` permits, which the watchdog renews. It fails as `withLock` does.
   *
   * @example
   * await this.locks.withPermit('pdf-renderer', () => this.render(), { permits: 4 });
   */
  async withPermit<T>(name: string, body: LockBody<T>, options: PermitOptions): Promise<T> {
    const { engine } = this.client;
    const checked = checkOptions('permit', options, name);
    const refs = [engine.permit(name, checked.permits, checked.weight)];
    const resolved = engine.resolve(checked, name);
    return await runCancellable(checked.signal, body, (watched) => runLocked(refs, resolved, watched));
  }

  /**
   * Campaigns to be the one leader for `name`, and calls `body` once for each term. The handle's `signal` aborts when
   * the term ends; a body that returns stays leader. Call `stop()` in your `onModuleDestroy`.
   *
   * @example
   * this.election = this.locks.elect('feed', ({ signal }) => this.connect(signal));
   *
   * @throws `ConfigError` for a bad name or option, and `ClientClosedError` after shutdown.
   */
  elect(name: string, body: LockBody<unknown>, options?: ElectionOptions): Election {
    return this.client.elect(name, body, options);
  }

  /**
   * What this service's client holds and waits for at this moment. It asks nothing of Redis.
   *
   * @example
   * const stuck = this.locks.snapshot().holds.filter(({ heldFor }) => heldFor > 60_000);
   */
  snapshot(): LockSnapshot {
    return this.client.snapshot();
  }

  /**
   * The locks, permits and long loads that any process holds, by name. `pattern` is a Redis glob. It scans every key
   * in Redis, so keep it off busy routes.
   *
   * @example
   * const stuck = (await this.locks.list('order-*')).filter(({ holders }) => (holders[0].heldFor ?? 0) > 60_000);
   */
  list(pattern?: string): Promise<LockReport[]> {
    return list(this.client.engine, pattern);
  }

  /**
   * Who holds `name` and who waits for it, in all processes. `null` if nobody holds it.
   *
   * @throws `LockConflictError` if its key holds other data.
   */
  inspect(name: string): Promise<LockReport | null> {
    return inspect(this.client.engine, name);
  }

  /**
   * Removes the holders of a lock of any kind, or of permits, and wakes waiters. With `holder`, an id from `inspect`,
   * it removes only that one. False if nothing was removed. A holder that is removed may still be at work.
   *
   * @example
   * const report = await this.locks.inspect('order-7');
   * if (report) await this.locks.forceUnlock('order-7', { holder: report.holders[0].id });
   *
   * @throws `LockConflictError` if its key holds other data, or it is a single-flight load.
   */
  forceUnlock(name: string, options?: { holder?: string }): Promise<boolean> {
    return forceUnlock(this.client.engine, name, options);
  }

  /**
   * Ends `handle` without releasing its lock, which then lasts `leaseTime` more milliseconds, unrenewed. Gives a ticket
   * for `resume`. Keep it secret: whoever has it has the lock.
   *
   * @example
   * const ticket = await this.locks.detach(await this.locks.lock(`page-${id}`), 600_000);
   *
   * @throws `ConfigError` unless it is one plain or fenced lock, neither re-entered nor within its `holdAtLeast`.
   * @throws `LockLostError` if the lock was lost.
   * @throws `RedisUnavailableError` if Redis did not confirm it. The lock is then released.
   */
  detach(handle: LockHandle, leaseTime: number): Promise<string> {
    return this.client.detach(handle, leaseTime);
  }

  /**
   * Takes over a detached lock, in any process, with the same `token`. A ticket works once.
   *
   * @example
   * await using handle = await this.locks.resume(ticket);
   *
   * @throws `LockLostError` if the ticket was used, or its lock has expired or been forced open.
   * @throws `ConfigError` if it is not a ticket.
   * @throws `RedisUnavailableError` if Redis stays out of reach.
   */
  resume(ticket: string, options?: LockOptions): Promise<LockHandle> {
    return noteIfCancelled(this.client.resume(ticket, options), options?.signal);
  }

  /**
   * Leaves at least `leaseTime` on a detached lock. The ticket stays good, so the call is safe to repeat. It fails as
   * `resume` does.
   *
   * @example
   * const { name, token } = await this.locks.renew(ticket, 120_000);
   */
  renew(ticket: string, leaseTime: number): Promise<{ name: string; token: number | undefined }> {
    return renew(this.client.engine, ticket, leaseTime);
  }

  private prepare(names: LockNames, given: NamedLockOptions | undefined, defaultWaitTime?: number) {
    const { engine } = this.client;
    if (given === undefined && defaultWaitTime === undefined)
      return { refs: engine.locks(names), resolved: engine.defaultOptions };
    const options = checkNamedOptions(names, given);
    const refs = engine.locks(names, options.kind);
    return { refs, resolved: engine.resolve(options, nameOf(refs), defaultWaitTime) };
  }
}

function checkNamedOptions(names: LockNames, given: NamedLockOptions | undefined): NamedLockOptions {
  if (given === undefined) return {};
  const lockName = typeof names === 'string' ? names : undefined;
  const options = checkOptions('namedLock', given, lockName);
  checkExclusive(options.kind, options, lockName);
  return options;
}
