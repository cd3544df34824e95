import { checkExclusive, checkName, checkNames, checkWeight, resolveOptions } from '../config/call-options.js';
import { check } from '../config/check.js';
import { LOCK_DECORATOR, PERMIT_DECORATOR } from './decorator-options.js';
import type { AnyFunction, LockDecorator, OnBusy, PerCall } from './decorator-types.js';
import { guardMethod } from './guard-method.js';
import type { LockNames, NamedLockOptions, PermitOptions } from './lock.service.js';

interface MethodOptions<Busy extends OnBusy> {
  /**
   * What to do if the wait runs out. Other than `'throw'`, it makes `waitTime` default to 0.
   * @default 'throw'
   */
  onBusy?: Busy;
  /** The `name` of the module to lock through. Without it, the unnamed module. */
  connection?: string;
  /** Says that the method returns an Observable, for a build that emits no decorator metadata. */
  observable?: boolean;
}

interface PerCallOptions<Busy, Signal, WaitTime> {
  // TypeScript 5 first checks a function written as a method against the default of `Busy`, and only then infers it.
  /**
   * What to do if the wait runs out. Other than `'throw'`, it makes `waitTime` default to 0.
   * @default 'throw'
   */
  onBusy?: Busy | AnyFunction;
  /** Cancels the wait, not the hold. A signal, or a function of the method's arguments and `this` that gives one. */
  signal?: Signal;
  /** How long to wait, in milliseconds, or a function of the method's arguments and `this` that gives that. */
  waitTime?: WaitTime;
}

/** The options of `@WithLock` that are the same for every call. */
export interface WithLockOptions<Busy extends OnBusy = 'throw'> extends NamedLockOptions, MethodOptions<Busy> {}

/** The options of `@WithPermit` that are the same for every call. */
export interface WithPermitOptions<Busy extends OnBusy = 'throw'> extends PermitOptions, MethodOptions<Busy> {}

/** All that `@WithLock` takes: `signal` and `waitTime` can be functions too. */
export interface LockDecoratorOptions<
  Busy extends OnBusy = 'throw',
  Signal = PerCall<AbortSignal | undefined>,
  WaitTime = PerCall<number | undefined>,
>
  extends Omit<WithLockOptions<Busy>, 'onBusy' | 'signal' | 'waitTime'>, PerCallOptions<Busy, Signal, WaitTime> {}

/** All that `@WithPermit` takes: `signal`, `waitTime`, `permits` and `weight` can be functions too. */
export interface PermitDecoratorOptions<
  Busy extends OnBusy = 'throw',
  Signal = PerCall<AbortSignal | undefined>,
  WaitTime = PerCall<number | undefined>,
  Permits = PerCall<number>,
  Weight = PerCall<number | undefined>,
>
  extends
    Omit<WithPermitOptions<Busy>, 'onBusy' | 'signal' | 'waitTime' | 'permits' | 'weight'>,
    PerCallOptions<Busy, Signal, WaitTime> {
  /** How many bodies may run at once, or a function of the method's arguments and `this` that gives that. */
  permits: Permits;
  /**
   * How many of the permits a call takes, or a function of the method's arguments and `this` that gives that.
   * @default 1
   */
  weight?: Weight;
}

/**
 * Runs the method under a lock. `names` is a name, a list, or a function of the method's arguments and `this` that
 * gives either. Put it above a transaction's decorator, so that the lock outlasts the commit.
 *
 * @example
 * class Shop {@WithLock((id: number) => `product-${id}`, { waitTime: 5_000 }) async reserve(id: number) {}}
 *
 * @throws `ConfigError` where the class is defined, for a bad name or option. A call fails as `LockService.withLock` does.
 */
export function WithLock<
  Names extends PerCall<LockNames>,
  Busy extends OnBusy = 'throw',
  Signal extends PerCall<AbortSignal | undefined> = PerCall<AbortSignal | undefined>,
  WaitTime extends PerCall<number | undefined> = PerCall<number | undefined>,
>(names: Names, options?: LockDecoratorOptions<Busy, Signal, WaitTime>): LockDecorator<Names, Busy, Signal, WaitTime> {
  const lockName = typeof names === 'function' ? undefined : checkNames(names).join(',');
  const checked = check(LOCK_DECORATOR, options === undefined ? {} : options, 'Options', lockName);
  const fixed = { ...checked, signal: undefined, waitTime: undefined };
  checkExclusive(checked.kind, fixed, lockName);
  resolveOptions(fixed, 0, lockName);
  return guardMethod('@WithLock', names, checked);
}

/**
 * Runs the method holding one of `permits` permits, shared by all processes.
 *
 * @example
 * class Shop {@WithPermit('pdf-renderer', { permits: 4 }) async render(invoice: Invoice) {}}
 *
 * @throws `ConfigError` where the class is defined, for a bad name or option. A call fails as `LockService.withPermit` does.
 */
export function WithPermit<
  Name extends PerCall<string>,
  Busy extends OnBusy = 'throw',
  Signal extends PerCall<AbortSignal | undefined> = PerCall<AbortSignal | undefined>,
  WaitTime extends PerCall<number | undefined> = PerCall<number | undefined>,
  Permits extends PerCall<number> = PerCall<number>,
  Weight extends PerCall<number | undefined> = PerCall<number | undefined>,
>(
  name: Name,
  options: PermitDecoratorOptions<Busy, Signal, WaitTime, Permits, Weight>,
): LockDecorator<Name, Busy, Signal, WaitTime, Permits, Weight> {
  const lockName = typeof name === 'function' ? undefined : checkName(name);
  const checked = check(PERMIT_DECORATOR, options === undefined ? {} : options, 'Options', lockName);
  resolveOptions({ ...checked, signal: undefined, waitTime: undefined }, 0, lockName);
  const { weight, permits } = checked;
  if (typeof weight === 'number' && typeof permits === 'number') checkWeight(weight, permits, lockName);
  return guardMethod('@WithPermit', name, checked);
}
