import { setTimeout as sleep } from 'node:timers/promises';

/** How the helpers below let time pass. Virtual time replaces these. */
export const time = { sleep, block: (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms) };

/** Resolves to the first truthy result of `condition`. An error counts as "not yet". */
export async function until(condition, timeout = 15_000) {
  const deadline = performance.now() + timeout;
  const failure = new Error(`Still not true after ${timeout} ms: ${condition}`);
  while (performance.now() < deadline) {
    try {
      const result = await condition();
      if (result) return result;
    } catch (error) {
      failure.cause = error;
    }
    await time.sleep(5);
  }
  throw failure;
}

/** For when the passing of time is the thing under test, such as outliving a lease. */
export const elapse = (ms) => time.sleep(ms);

export const nextTurn = () => new Promise((resolve) => setImmediate(resolve));

/** A promise with its resolver. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/** Resolves to what `promise` rejects with. */
export function failureOf(promise) {
  return promise.then(
    () => Promise.reject(new Error('Expected a rejection')),
    (error) => error,
  );
}

export function abortOf(signal) {
  return new Promise((resolve) =>
    signal.aborted ? resolve(signal.reason) : signal.addEventListener('abort', () => resolve(signal.reason)),
  );
}

/** Counts how many callers are inside at once. */
export function occupancy() {
  const room = {
    inside: 0,
    peak: 0,
    visits: 0,
    async visit(work = nextTurn) {
      room.visits++;
      room.peak = Math.max(room.peak, ++room.inside);
      try {
        await work();
      } finally {
        room.inside--;
      }
    },
  };
  return room;
}

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));

export function blockEventLoop(ms) {
  time.block(ms);
}
