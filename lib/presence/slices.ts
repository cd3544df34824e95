import { setImmediate } from 'node:timers/promises';
import { now } from '../core/base/clock.js';

const TIME_PER_SLICE = 3;
const ITEMS_PER_CLOCK_READING = 32;

/** For the whole process, so that jobs which follow one another share a slice. */
let sliceEndsAt = 0;

/** Lets the event loop run every few milliseconds, so anything may change between two visits. */
export async function inSlices<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % ITEMS_PER_CLOCK_READING !== 0 || now() < sliceEndsAt) continue;
    await setImmediate();
    sliceEndsAt = now() + TIME_PER_SLICE;
  }
}
