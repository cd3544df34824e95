import type { FlightStore, StoredResult } from './source.js';

type Reading = StoredResult | undefined;

/**
 * Lets the callers of one name share a read, but only one that is not yet sent: an earlier one may have been answered
 * before a `forget` that the caller has already seen resolve.
 */
export class SharedReads {
  /** The latest read of each name. One that is not yet sent follows the one before it. */
  private readonly latest = new Map<string, { reading: Promise<Reading>; isSent: boolean }>();

  constructor(private readonly store: FlightStore) {}

  read(name: string, expectsFresh: boolean): Promise<Reading> {
    const earlier = this.latest.get(name);
    if (earlier && !earlier.isSent) return earlier.reading;
    const send = () => {
      read.isSent = true;
      return this.store.flight(name).read(expectsFresh);
    };
    // If the earlier read fails, so does this one. Otherwise an outage would cost a caller two timeouts.
    const reading: Promise<Reading> = (earlier?.reading ?? Promise.resolve()).then(send);
    const read = { reading, isSent: false };
    const end = () => {
      if (this.latest.get(name) === read) this.latest.delete(name);
    };
    reading.then(end, end);
    this.latest.set(name, read);
    return reading;
  }
}
