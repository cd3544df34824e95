import type { LockBody } from '../core/contract/lock-handle.js';
import { type App, ELECTIONS, START_UP } from './app-elections.js';
import { isHandler, isScheduled, isSchedulerRunning, type MethodOf, ticksOnce } from './other-decorators.js';
import { disguise, type Method } from './wrap-method.js';

/** The keys of an object's guarded methods. They are kept on the object, so that a proxy of it has the same set. */
const GUARDED = Symbol.for('nestjs-redisson:guarded');
const guardedOf = (instance: object) => Reflect.get(instance, GUARDED) as Set<string | symbol> | undefined;

/**
 * Makes each call of a scheduled method a tick: it runs once for each name that this process leads. The guard goes on
 * the object, so it is outside all of the method's decorators and overrides, whatever their order.
 */
export function guardTicks(app: App, scheduled: MethodOf): void {
  const { instance, key } = scheduled;
  const guarded = guardedOf(instance) ?? new Set();
  if (guarded.has(key) || !isScheduled(scheduled)) return;
  const method = Reflect.get(instance, key) as Method;
  const servesCalls = isHandler(scheduled);
  const isOnlyTick = ticksOnce(scheduled);

  const elections = () =>
    (app[ELECTIONS] ?? []).filter(({ members }) =>
      members.some((member) => member.key === key && guardedOf(member.instance) === guarded),
    );

  const tick = async (body: LockBody<unknown>) => {
    // Without this wait, a short @Timeout would fire before the first election, and run nowhere.
    if (isOnlyTick) await app[START_UP]?.ended.then(() => Promise.all(elections().map(async (it) => it.answered)));
    return settleAll(elections().flatMap(({ election: { term } }) => (term?.isRunning ? [term.run(body)] : [])));
  };

  const guard: Method = function (...args) {
    const isAppRunning = app[START_UP] !== undefined || isSchedulerRunning(app);
    // A leader's method has passed its handle on.
    const isInTerm = elections().some(({ election: { term } }) => term?.isBodyRunning && term.handle === args[0]);
    // The scheduler passes nothing, or its `onComplete` function.
    const isForHandler = servesCalls && args.length > 0 && typeof args[0] !== 'function';
    if (!isAppRunning || isInTerm || isForHandler) return method.apply(this, args);
    return tick((handle) => method.call(this, handle));
  };

  Object.defineProperties(instance, {
    [GUARDED]: { value: guarded.add(key) },
    [key]: { value: disguise(guard, method), writable: true, configurable: true },
  });
}

/** Gives the first result. The scheduler may be waiting for all the runs, and must hear of each error. */
async function settleAll(runs: Promise<unknown>[]): Promise<unknown> {
  const outcomes = await Promise.allSettled(runs);
  const errors = outcomes.flatMap((outcome): unknown[] => (outcome.status === 'rejected' ? [outcome.reason] : []));
  if (errors.length === 0) return runs[0];
  throw errors.length === 1 ? errors[0] : new AggregateError(errors, 'A tick failed for several names.');
}
