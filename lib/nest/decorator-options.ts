import * as v from 'valibot';
import { sharedLog } from '../client/engine.js';
import { holding, kind, LOCK_EXAMPLE, locking, PERMITS_EXAMPLE, weight } from '../config/call-options.js';
import { check, count, flag, options, where } from '../config/check.js';
import { quote } from '../core/base/text.js';
import { FLIGHT_EXAMPLE, flightEntries } from '../flight/schema.js';
import { connectionName } from './tokens.js';
import { valueFor } from './wrap-method.js';

const isFunction = (value: unknown) => typeof value === 'function';
const orFunction = (schema: v.GenericSchema) => v.lazy((value) => (isFunction(value) ? v.unknown() : schema));

/** The options that can be functions of a call, with what those must give. */
const PER_CALL = { signal: holding.signal, waitTime: holding.waitTime, permits: count(1), weight };

const common = {
  signal: v.optional(orFunction(PER_CALL.signal)),
  waitTime: v.optional(orFunction(PER_CALL.waitTime)),
  connection: v.optional(connectionName),
  observable: v.optional(flag),
  onBusy: v.optional(
    where<unknown>(
      (value) => value === 'throw' || value === 'skip' || isFunction(value),
      "'throw', 'skip' or a function",
    ),
  ),
};

export const LOCK_DECORATOR = options({ ...locking, ...common, kind }, LOCK_EXAMPLE);

export const PERMIT_DECORATOR = options(
  { ...holding, ...common, permits: orFunction(PER_CALL.permits), weight: v.optional(orFunction(weight)) },
  PERMITS_EXAMPLE,
);

export const FLIGHT_DECORATOR = options(
  { ...flightEntries, signal: common.signal, waitTime: common.waitTime, connection: common.connection },
  FLIGHT_EXAMPLE,
);

export type DecoratorOptions = v.InferOutput<typeof LOCK_DECORATOR> | v.InferOutput<typeof PERMIT_DECORATOR>;

/** What a template makes of an argument that is missing, or that is an object. */
const MISTAKE = /undefined|\[object Object\]/;

/** Gives the name or names for one call. They are checked where they are used. */
export function namesPerCall(given: unknown, label: string) {
  let isWatching = isFunction(given);
  return (self: unknown, args: unknown[]): unknown => {
    const names = valueFor(given, self, args);
    const odd: unknown = isWatching && (Array.isArray(names) ? names.find(isMistaken) : names);
    if (isMistaken(odd)) {
      isWatching = false;
      sharedLog.warn(
        `${label} made the name ${quote(odd)}, which unrelated calls may share. Build it from values that are present, and that are text or numbers.`,
      );
    }
    return names;
  };
}

const isMistaken = (name: unknown): name is string => typeof name === 'string' && MISTAKE.test(name);

/** Gives the options for one call, in which each function has been replaced by its checked result. */
export function optionsPerCall(given: Readonly<Record<string, unknown>>, label: string) {
  const computed = Object.entries(PER_CALL).filter(([key]) => isFunction(given[key]));
  return (self: unknown, args: unknown[]): Record<string, unknown> => {
    const result = { ...given };
    for (const [key, schema] of computed)
      result[key] = check(schema, valueFor(given[key], self, args), `The result of the ${key} function of ${label}`);
    return result;
  };
}
