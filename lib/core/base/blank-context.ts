import { AsyncResource } from 'node:async_hooks';

const TYPE = 'nestjs-redisson';

/** Where Node keeps the stores that a resource inherits: a key for each storage, or from Node 24 one for all. */
const STORE_KEYS = new Set<string | undefined>(['kResourceStore', 'context_frame']);

// This module may be loaded during a request, and Node has no public way out of every storage at once.
const root = new AsyncResource(TYPE);
for (const key of Object.getOwnPropertySymbols(root)) {
  if (STORE_KEYS.has(key.description)) Reflect.set(root, key, undefined);
}

const newResource = () => new AsyncResource(TYPE);

/**
 * Runs `body` with no store of any `AsyncLocalStorage`. Timers, sockets and promises that it starts belong to no
 * request, and keep none alive.
 */
export function runBlank<T>(body: () => T): T {
  // A resource of its own, since before Node 24 a store that `body` enters is written on it.
  return root.runInAsyncScope(newResource).runInAsyncScope(body);
}

/** A quicker `runBlank`, for a `step` that runs none of the user's code and enters no store, such as `setTimeout`. */
export const callBlank = root.runInAsyncScope.bind(root);
