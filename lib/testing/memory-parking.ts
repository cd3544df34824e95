import { type Claim, type HoldClaim, outageOf } from '../core/contract/claim.js';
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
  const grant = () => ({ is: 'granted' as const, token: kind === 'fenced' ? lock.lastToken : undefined });

  function newClaim(whenGone: () => Error): HoldClaim {
    const caller = new Caller(kind);
    let parkedUntil = 0;
    const resume = (lease: number) => {
      parkedUntil = lock.expiry() ?? 0;
      if (!lock.swap(parkedId, caller.holderId, now() + lease)) throw whenGone();
      return grant();
    };
    return {
      ...memoryClaim(connection, entry, caller),
      attempt: (lease) => connection.request(name, () => resume(lease)).catch(outageOf),
      abandon: () => Promise.resolve(void lock.swap(caller.holderId, parkedId, parkedUntil)),
    };
  }

  function newRenewal(whenGone: () => Error): Claim {
    const prolong = (lease: number) => {
      if (!lock.swap(parkedId, parkedId, Math.max(lock.expiry() ?? 0, now() + lease))) throw whenGone();
      return grant();
    };
    return {
      attempt: (lease) => connection.request(name, () => prolong(lease)).catch(outageOf),
      watch: () => () => undefined,
      whenReachable: (retry) => connection.whenReachable(retry),
      abandon: () => Promise.resolve(),
    };
  }

  return {
    park: (claim, lease, label) =>
      connection.request(name, () => {
        if (!lock.swap(claim.storedId ?? '', parkedId, now() + lease)) return undefined;
        entry.parked = { id: parkedId, label: label?.toWellFormed() || undefined };
        return grant();
      }),
    giveBack(claim) {
      lock.swap(parkedId, claim.storedId ?? '', Infinity);
      return claim.abandon();
    },
    newClaim,
    newRenewal,
  };
}
