import { type HoldClaim, outageOf } from '../core/contract/claim.js';
import type { ParkedKind, Parking } from '../core/contract/parking.js';
import { now } from './memory-clock.js';
import type { MemoryConnection } from './memory-connection.js';
import { Caller } from './memory-lock.js';
import { memoryClaim } from './memory-lock-source.js';
import type { MemoryEntry } from './memory-server.js';

/** A parked lock in memory, by the rules that the scripts follow in Redis. */
export function memoryParking(
  connection: MemoryConnection,
  entry: MemoryEntry,
  kind: ParkedKind,
  parkedId: string,
): Parking {
  const { name, lock } = entry;

  function newClaim(whenGone: () => Error): HoldClaim {
    const caller = new Caller(kind);
    let parkedUntil = 0;
    const resume = (lease: number) => {
      parkedUntil = lock.expiry() ?? 0;
      if (!lock.swap(parkedId, caller.holderId, now() + lease)) throw whenGone();
      return { is: 'granted' as const, token: kind === 'fenced' ? lock.lastToken : undefined };
    };
    return {
      ...memoryClaim(connection, entry, caller),
      attempt: (lease) => connection.request(name, () => resume(lease)).catch(outageOf),
      abandon: () => Promise.resolve(void lock.swap(caller.holderId, parkedId, parkedUntil)),
    };
  }

  return {
    park: (claim, lease) =>
      connection.request(name, () => (lock.swap(claim.storedId ?? '', parkedId, now() + lease) ? {} : undefined)),
    giveBack(claim) {
      lock.swap(parkedId, claim.storedId ?? '', Infinity);
      return claim.abandon();
    },
    newClaim,
  };
}
