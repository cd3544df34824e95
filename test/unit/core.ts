import { resolveOptions } from '../../lib/config/call-options.js';
import { acquire, runLocked } from '../../lib/core/acquire.js';
import { channels } from '../../lib/core/contract/events.js';
import { Coordinator } from '../../lib/core/session/coordinator.js';
import { MemoryServer } from '../../lib/testing/memory-server.js';
import { MemoryStore } from '../../lib/testing/memory-store.js';
import { nextTurn } from '../support/wait.mjs';

const SETTINGS = {
  waitTime: Infinity,
  lockWatchdogTimeout: 30_000,
  outageTimeout: 15_000,
  shutdownTimeout: 0,
  maxHoldTime: Infinity,
  maxWaiters: Infinity,
  counterTtl: undefined,
  keyspace: 'memory',
};

export const optionsOf = (given = {}) => resolveOptions(given, Infinity);

/** One client's core on an in-memory server, with no Nest and no public objects. Call it on virtual time. */
export function newCore(given = {}, server = new MemoryServer()) {
  const settings = { ...SETTINGS, ...given };
  const store = new MemoryStore(server, settings);
  const warnings = [];
  const record = (line) => warnings.push(line);
  const coordinator = new Coordinator(
    settings,
    { warn: record, error: record },
    store.clock,
    settings.keyspace,
    'main',
  );
  const ref = (name, kind = 'plain') => ({ coordinator, name, kind, source: store.lock(kind as never, name) });
  /** `what` is a name or a ref, or a list of them in lock order. */
  const refs = (what, kind) => [what].flat().map((each) => (typeof each === 'string' ? ref(each, kind) : each));
  return {
    server,
    coordinator,
    warnings,
    ref,
    lock: (what, { kind = 'plain', ...options } = {}) => acquire(refs(what, kind), optionsOf(options)),
    withLock: (what, body, { kind = 'plain', ...options } = {}) =>
      runLocked(refs(what, kind), optionsOf(options), body),
    isLocked: (name) => server.entry(name).describe().exists,
    /** Removes the lock behind its holder's back. */
    vanish: (name) => server.entry(name).forgetHolders(),
  };
}

/** Gives the events of one type that are published while `body` runs. */
export async function eventsDuring(type, body) {
  const events = [];
  const record = (event) => events.push(event);
  channels[type].subscribe(record);
  try {
    await body();
  } finally {
    channels[type].unsubscribe(record);
  }
  return events;
}

/** Whether `promise` is still open once all that needs no time has run. */
export async function isPending(promise) {
  let isOpen = true;
  const close = () => (isOpen = false);
  promise.then(close, close);
  await nextTurn();
  return isOpen;
}

/** Whether a shutdown would have to wait for the group. */
export const hasWork = (group) => group.count !== 0;
