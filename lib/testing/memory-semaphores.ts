import { type Claim, type HoldClaim, type Outcome, outageOf } from '../core/contract/claim.js';
import {
  newPermitIds,
  type PermitsClaim,
  type StoredCounter,
  type StoredExpirableSemaphore,
  type StoredLatch,
  type StoredPermits,
  type StoredSemaphore,
} from '../core/contract/store.js';
import { now } from './memory-clock.js';
import type { MemoryConnection } from './memory-connection.js';
import { timeLeft } from './memory-expiries.js';
import { HELD_ELSEWHERE } from './memory-lock-source.js';
import type { MemoryEntry } from './memory-server.js';

/** Sends the requests of one semaphore or latch. Each refuses a name that is in use as a lock. */
function requestsTo(connection: MemoryConnection, entry: MemoryEntry) {
  const checked =
    <T>(step: () => T) =>
    () => {
      entry.assertUsableAs('counter');
      return step();
    };
  const read = <T>(step: () => T) => connection.request(entry.name, checked(step));
  const change = <T>(step: () => T) => connection.change(entry.name, checked(step));
  const claim = (attempt: (lease: number, willWait: boolean) => Outcome, undo?: () => void): Claim => ({
    attempt: (lease, willWait) => read(() => attempt(lease, willWait)).catch(outageOf),
    watch: (wake) => entry.channel.watch(wake),
    whenReachable: (retry) => connection.whenReachable(retry),
    abandon: () => Promise.resolve(undo?.()),
  });
  return { read, change, claim };
}

function storedCounter(connection: MemoryConnection, entry: MemoryEntry): StoredCounter {
  const { read, change } = requestsTo(connection, entry);
  const { counter } = entry;
  return {
    trySet: (count, timeToLive) => change(() => counter.trySet(count, timeToLive)),
    count: () => read(() => counter.value ?? 0),
    timeToLive: () => connection.request(entry.name, () => entry.describe().timeToLive),
    delete: () => change(() => counter.delete()),
  };
}

function storedPermits(connection: MemoryConnection, entry: MemoryEntry): StoredPermits {
  const { change } = requestsTo(connection, entry);
  const { counter } = entry;
  return {
    ...storedCounter(connection, entry),
    add: (permits, onlyIfSet) =>
      change(() => {
        if (onlyIfSet && counter.value === undefined) return false;
        counter.add(permits);
        return true;
      }),
    expire: (timeToLive) => change(() => counter.expireAt(now() + timeToLive)),
  };
}

export function memorySemaphore(connection: MemoryConnection, entry: MemoryEntry): StoredSemaphore {
  const { change, claim } = requestsTo(connection, entry);
  const { counter } = entry;
  const newClaim = (permits: number) => {
    let granted = false;
    const attempt = (): Outcome => {
      if (entry.outsiders.size > 0) return HELD_ELSEWHERE;
      granted = (counter.value ?? 0) >= permits;
      if (granted) counter.add(-permits);
      return { is: granted ? 'granted' : 'refused' };
    };
    return claim(attempt, () => granted && counter.add(permits));
  };
  const drain = () => {
    const { value } = counter;
    if (value !== undefined) counter.set(0);
    return value ?? 0;
  };
  return {
    ...storedPermits(connection, entry),
    sourceOf: (permits) => ({ newClaim: () => newClaim(permits) }),
    drain: () => change(drain),
  };
}

/** `prepare` runs at the start of each attempt, once expired permits are back. */
export function memoryPermitsClaim(
  connection: MemoryConnection,
  entry: MemoryEntry,
  count: number,
  prepare?: () => void,
): PermitsClaim & HoldClaim {
  const { name, permits } = entry;
  const ids = newPermitIds(count, prepare !== undefined);
  const attempt = (lease: number, willWait: boolean): Outcome => {
    permits.reclaim();
    prepare?.();
    if (entry.outsiders.size > 0) return HELD_ELSEWHERE;
    // Only permits that a body holds are sure to come back, so only those gather for a large request.
    const waitsInLine = willWait && prepare !== undefined;
    if ((!waitsInLine || permits.hasEnoughFor(ids)) && permits.take(ids, lease)) return { is: 'granted' };
    if (waitsInLine) permits.waiting.add(ids);
    return { is: 'refused', retryIn: permits.held.soonest() - now() };
  };
  // A permit whose name has become a lock's is lost.
  const release = () => !entry.lock.isHeld() && permits.release(ids);
  const abandon = () => (permits.waiting.delete(ids) ? entry.channel.announce() : release());
  const renew = (lease: number) =>
    !entry.lock.isHeld() && ids.every((id) => permits.reschedule(id, (expiry) => Math.max(expiry, now() + lease)));
  return {
    ...requestsTo(connection, entry).claim(attempt, abandon),
    ids,
    storedId: ids[0],
    renew: (lease) => connection.requestNow(name, () => renew(lease)),
    release() {
      connection.ifDown(release);
      return connection.request(name, () => ({ held: release(), listeners: 0 }));
    },
  };
}

export function memoryExpirableSemaphore(connection: MemoryConnection, entry: MemoryEntry): StoredExpirableSemaphore {
  const { read, change } = requestsTo(connection, entry);
  const { permits } = entry;
  return {
    ...storedPermits(connection, entry),
    sourceOf: (count) => ({ newClaim: () => memoryPermitsClaim(connection, entry, count) }),
    count: () => read(() => permits.reclaim()),
    acquired: () =>
      read(() => {
        permits.reclaim();
        return permits.held.size;
      }),
    total: () => read(() => permits.reclaim() + permits.held.size),
    lease: (id) => read(() => timeLeft(permits.expiryOf(id))),
    release: (ids) => change(() => permits.release(ids)),
    setTotal: (total) => change(() => permits.setTotal(total)),
    setLease: (id, lease) => change(() => permits.reschedule(id, () => now() + lease)),
    expire: (timeToLive) => change(() => permits.expireAt(now() + timeToLive)),
    delete: () => change(() => permits.delete()),
  };
}

export function memoryLatch(connection: MemoryConnection, entry: MemoryEntry): StoredLatch {
  const { change, claim } = requestsTo(connection, entry);
  const { counter } = entry;
  const nextRoundIf = (changed: boolean) => {
    if (changed) counter.round++;
    return changed;
  };
  const countDown = () => {
    if ((counter.value ?? 0) > 1) counter.add(-1);
    else nextRoundIf(counter.delete());
  };
  const state = () => ({ isOpen: (counter.value ?? 0) <= 0, round: String(counter.round) });
  return {
    ...storedCounter(connection, entry),
    newClaim: (accepts) =>
      claim(() => (entry.outsiders.size > 0 ? HELD_ELSEWHERE : { is: accepts(state()) ? 'granted' : 'refused' })),
    trySet: (count) => change(() => nextRoundIf(counter.trySet(count, 0))),
    countDown: () => change(countDown),
    delete: () => change(() => nextRoundIf(counter.delete())),
  };
}
