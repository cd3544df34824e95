import { ConfigError } from '../core/contract/errors.js';
import type { Campaign } from '../election/campaign.js';
import { type Member, noteUsed } from './candidates.js';
import { isHandler, ticksOnce } from './other-decorators.js';
import type { Method } from './wrap-method.js';

/** Decides what becomes of a call. `call` runs the method itself. */
type Gate = (call: (...args: unknown[]) => unknown, args: unknown[]) => unknown;

/** On the object, not in a `WeakMap`, so that a proxy of it has the same ones. */
const GATES = Symbol.for('nestjs-redisson:gates');
type Gated = { [GATES]?: Map<string | symbol, Gate> };

/** A decorator cannot know that a schedule will be put on top of it, so it always leaves a place for a gate. */
export function gated(method: Method, key: string | symbol): Method {
  return function (...args) {
    const gate = (this as Gated | undefined)?.[GATES]?.get(key);
    if (gate) return gate((...given) => method.apply(this, given), args);
    noteUsed(this);
    return method.apply(this, args);
  };
}

export function setGate(instance: Gated, key: string | symbol, gate: Gate): void {
  if (!Object.hasOwn(instance, GATES)) Object.defineProperty(instance, GATES, { value: new Map() });
  instance[GATES]?.set(key, gate);
}

/** The campaigns that a scheduled method is in. It has none before the app has started, or with `elections: false`. */
interface Campaigns {
  all(): Campaign[];
  /** Resolves once each knows whether this process leads. */
  answered(): Promise<unknown>;
}

/** Makes each call of a scheduled method a tick: it runs once for each name that this process leads. */
export function guardTicks(member: Member, campaigns: Campaigns): void {
  const { instance, key, target, label, name } = member;
  if (Reflect.get(Object.getPrototypeOf(instance) as object, key) !== Reflect.get(target, key)) {
    throw new ConfigError(
      `${label} has @WhileLeader, but ${instance.constructor.name} overrides it with a scheduled method, which would run on every instance. Repeat @WhileLeader there.`,
      { lockName: name },
    );
  }
  const servesCalls = isHandler(member);
  const isOnlyTick = ticksOnce(member);

  const tick = async (call: (...args: unknown[]) => unknown) => {
    // Or a short @Timeout would fire before the first election, and run nowhere.
    if (isOnlyTick) await campaigns.answered();
    return settleAll(campaigns.all().flatMap(({ term }) => (term?.isRunning ? [term.run(call)] : [])));
  };

  setGate(instance, key, (call, args) => {
    // A tick meets the gate again under a second @WhileLeader, and in `super`.
    const isInTick = campaigns.all().some(({ term }) => term?.isBodyRunning && term.handle === args[0]);
    // The scheduler passes nothing, or its `onComplete` function.
    const isForHandler = servesCalls && args.length > 0 && typeof args[0] !== 'function';
    return isInTick || isForHandler ? call(...args) : tick(call);
  });
}

/** Gives the first result. The scheduler may be waiting for all the runs, and must hear of each error. */
async function settleAll(runs: Promise<unknown>[]): Promise<unknown> {
  const outcomes = await Promise.allSettled(runs);
  const errors = outcomes.flatMap((outcome): unknown[] => (outcome.status === 'rejected' ? [outcome.reason] : []));
  if (errors.length === 0) return runs[0];
  throw errors.length === 1 ? errors[0] : new AggregateError(errors, 'A tick failed for several names.');
}
