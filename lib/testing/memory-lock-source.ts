import { type HoldClaim, type LockSource, type LockState, type Outcome, outageOf } from '../core/contract/claim.js';
import type { LockKind } from '../core/contract/options.js';
import { canEvict, stateOf } from '../primitives/lock-shape.js';
import type { MemoryConnection } from './memory-connection.js';
import { Caller, modeOf } from './memory-lock.js';
import type { MemoryEntry } from './memory-server.js';

export const HELD_ELSEWHERE: Outcome = { is: 'refused', holder: 'another process' };

/** An id that says where its holder runs, so that an election can name it as the leader. */
const OUTSIDER_ID = 'another-process:0:000000000000:1';

/** One named lock in memory, as the core sees it. */
export function memoryLockSource(connection: MemoryConnection, entry: MemoryEntry, kind: LockKind): LockSource {
  const { name } = entry;
  const inspect = (): LockState => {
    if (entry.outsiders.size > 0) return { locked: true, timeToLive: -1, holder: OUTSIDER_ID };
    const state = stateOf(entry.describe(), modeOf(kind));
    return { ...state, locked: state.locked && entry.isHeld() };
  };
  const evict = () => {
    if (entry.outsiders.size === 0 && !canEvict(name, entry.describe(), modeOf(kind))) return false;
    entry.outsiders.clear();
    entry.lock.forgetHolders();
    entry.channel.announce();
    return true;
  };
  return {
    newClaim: () => memoryClaim(connection, entry, new Caller(kind)),
    inspect: () => connection.request(name, inspect),
    forceUnlock: () => connection.request(name, evict),
  };
}

export function memoryClaim(connection: MemoryConnection, entry: MemoryEntry, caller: Caller): HoldClaim {
  const { name, lock } = entry;
  const { kind } = caller;
  return {
    storedId: caller.holderId,
    attempt: (lease, willWait) =>
      connection
        .request(name, () => {
          entry.assertUsableAs(kind);
          if (entry.outsiders.size === 0) return lock.attempt(caller, lease, willWait);
          if (willWait) lock.enqueue(caller);
          return HELD_ELSEWHERE;
        })
        .catch(outageOf),
    watch: (wake) => entry.channel.watch(wake),
    whenReachable: (retry) => connection.whenReachable(retry),
    renew: (lease) => connection.requestNow(name, () => lock.renew(caller, lease)),
    release(keepFor) {
      // As in Redis, a hold with time to keep is left to expire.
      if (keepFor === 0) connection.ifDown(() => lock.release(caller, 0));
      return connection.request(name, () => ({ held: lock.release(caller, keepFor), listeners: 0 }));
    },
    downgrade: () => connection.request(name, () => lock.downgrade(caller)),
    // This cannot fail: in Redis it is repeated through an outage, and what it would remove expires.
    abandon: () => Promise.resolve(void lock.release(caller, 0)),
  };
}
