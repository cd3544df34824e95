import * as v from 'valibot';
import { limits, waiting } from '../config/call-options.js';
import { check, duration, isBetween, numeric, oneOf, options, where } from '../config/check.js';
import type { FlightOptions, Serializer } from './options.js';

/** Over 30 years. Beyond some such limit, Lua would write the time of expiry in a form that Redis refuses. */
export const LONGEST_LIFE = 1e12;

function isSerializer(value: unknown): boolean {
  const { stringify, parse } = (value ?? {}) as Partial<Record<keyof Serializer, unknown>>;
  return typeof stringify === 'function' && typeof parse === 'function';
}

export const FLIGHT_EXAMPLE = '{ ttl: 60000 }, in milliseconds';

export const flightEntries = {
  ttl: numeric(
    (value) => isBetween(value, 0, LONGEST_LIFE) || typeof value === 'function',
    `a number of milliseconds, from 0 to ${LONGEST_LIFE}, or a function of the result that gives one`,
  ) as v.GenericSchema<FlightOptions<unknown>['ttl']>,
  staleFor: v.optional(duration(0, LONGEST_LIFE)),
  refresh: v.optional(oneOf('background', 'inline')),
  serializer: v.optional(where<Serializer>(isSerializer, 'an object with stringify and parse, such as JSON')),
  onUnavailable: v.optional(oneOf('throw', 'load')),
  ...waiting,
  ...limits,
};

const FLIGHT_OPTIONS = options(flightEntries, FLIGHT_EXAMPLE);

export function checkFlightOptions(given: unknown, name: string): FlightOptions<unknown> {
  return check(FLIGHT_OPTIONS, given, 'Options', name);
}
