import type { LockOptions } from '../core/contract/options.js';

/** Turns results into text and back, as `JSON` and superjson do. */
export interface Serializer {
  /** Gives the text to store. */
  stringify(value: unknown): string;
  /** Gives a new copy of the value. If it throws, the stored text counts as a miss. */
  parse(text: string): unknown;
}

/** The options of `singleFlight`. Times are in milliseconds. */
export interface SingleFlightOptions extends Pick<
  LockOptions,
  'waitTime' | 'signal' | 'watchdogTimeout' | 'maxHoldTime' | 'maxWaiters' | 'label'
> {
  /** How long the result is served. Callers that were waiting for a load get its result however short this is. */
  ttl: number;
  /**
   * For this long after `ttl` the old result is served at once, while one caller refreshes it.
   * @default 0
   */
  staleFor?: number;
  /**
   * `'inline'`: the caller that refreshes waits for its load, and gets the stale result only if that fails. A caller
   * that holds a lock always does so.
   * @default 'background'
   */
  refresh?: 'background' | 'inline';
  /**
   * How the result is stored. Every caller gets a parsed copy, the one that loaded too.
   * @default JSON
   */
  serializer?: Serializer;
  /**
   * `'load'`: while Redis is out of reach, load without it, once in each process at a time.
   * @default 'throw'
   */
  onUnavailable?: 'throw' | 'load';
}

/** All that `singleFlight` takes: `ttl` can be a function too. */
export interface FlightOptions<T> extends Omit<SingleFlightOptions, 'ttl'> {
  /** How long the result is served, or a function of the result that gives that. With 0, only waiting callers get it. */
  ttl: number | ((result: T) => number);
}

/** Loads the value. `signal` aborts if the load loses its lock or reaches `maxHoldTime`, and never for one caller. */
export type Loader<T> = (context: { readonly signal: AbortSignal }) => T | PromiseLike<T>;
