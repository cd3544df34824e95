import type { RedisUnavailableError } from '../core/contract/errors.js';
import type { ScopedRequest } from '../core/reentry/scope.js';
import type { FlightOptions, Loader } from './options.js';
import { SHORTEST_KEEP, type StoredResult } from './source.js';

/** To the core a load is a plain lock, among names of its own. */
export const LOAD = { kind: 'plain', namespace: { title: 'flight', mark: { singleFlight: true } } } as const;

/** One call of `singleFlight`, and what it has learnt so far. */
export class Caller {
  /**
   * The id of the result that was there when it looked, and that it cannot use. Any other was stored while it waited.
   * Empty if there was none, and `undefined` until the store has answered.
   */
  unusable: string | undefined;
  /** Set once it has met an outage, if it can do without Redis. */
  outage: RedisUnavailableError | undefined;
  /** It got the lock, so the `acquired` event has told how its wait ended. */
  hasLoaded = false;

  constructor(
    readonly name: string,
    readonly loader: Loader<unknown>,
    readonly options: FlightOptions<unknown>,
    readonly request: ScopedRequest,
    /** For a name that is computed, computes it again. */
    private readonly currentName?: () => unknown,
  ) {}

  get hasSameName(): boolean {
    try {
      return !this.currentName || this.currentName() === this.name;
    } catch {
      return false;
    }
  }

  get canDoWithoutRedis(): boolean {
    return this.options.onUnavailable === 'load';
  }

  get expectsFresh(): boolean {
    const { ttl, staleFor } = this.options;
    return !staleFor && (typeof ttl === 'function' || ttl >= SHORTEST_KEEP);
  }

  /** Takes note of what the store has. An expired result is only for those who had looked before it was there. */
  accepts(result: StoredResult | undefined): result is StoredResult {
    this.unusable ??= result?.state === 'expired' ? result.id : '';
    return result !== undefined && result.id !== this.unusable;
  }
}
