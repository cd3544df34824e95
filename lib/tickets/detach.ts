import { quote } from '../core/base/text.js';
import type { HoldClaim } from '../core/contract/claim.js';
import { ConfigError, LockLostError, RedisUnavailableError } from '../core/contract/errors.js';
import { shownKindOf } from '../core/contract/kinds.js';
import type { LockHandle } from '../core/contract/lock-handle.js';
import type { ParkedKind, Parking } from '../core/contract/parking.js';
import type { Store } from '../core/contract/store.js';
import { usableUntil } from '../core/leasing/lease.js';
import type { Handle } from '../core/reentry/handle.js';
import type { Hold } from '../core/reentry/hold.js';
import type { Coordinator } from '../core/session/coordinator.js';
import { checkLeaseTime, newTicket, readTicket } from './ticket.js';

/** Ends `given` as a release does, except that the last request parks the lock. Resolves to its ticket. */
export async function detach(
  { store, coordinator }: { store: Store; coordinator: Coordinator },
  given: LockHandle,
  leaseTime: number,
): Promise<string> {
  const handle = checkHandle(given, coordinator);
  const [hold] = handle.holds;
  const { name, kind } = hold.ref as { name: string; kind: ParkedKind };
  const lease = checkLeaseTime(leaseTime, 'detach', name);
  const ticket = newTicket(kind, name);
  const parking = store.parking(kind, name, readTicket(ticket).parkedId);

  let parked: Promise<boolean> | undefined;
  hold.lease.endWith(async (claim) => {
    parked = park(parking, claim, lease, hold);
    return { held: await parked.catch(() => parking.giveBack(claim).then(() => true)), listeners: 0 };
  });
  const ending = handle.end();
  handle.abort('it was detached, and belongs to whoever has its ticket');
  const loss = await ending;
  if (loss) throw loss;
  if (await parked) return ticket;
  throw new LockLostError(`Lost ${quote(name)}: it expired before it could be detached.`, { lockName: name });
}

/** False if the hold is gone. After a rejection, either id may be holding the lock. */
async function park(parking: Parking, claim: HoldClaim, lease: number, { ref, request }: Hold): Promise<boolean> {
  const { clock } = ref.coordinator;
  const askedAt = clock.now();
  const answer = await parking.park(claim, lease, request.options.label);
  if (!answer) return false;
  if (answer.is === 'granted' && clock.now() < usableUntil(answer.sentAt ?? askedAt, lease, claim)) return true;
  const problem =
    answer.is === 'handed-back'
      ? 'no replica confirmed it. Check replication, or see slavesSyncTimeout and checkLockSyncedSlaves'
      : 'the answer came when its leaseTime had run out. Check the network, or use a longer one';
  throw new RedisUnavailableError(`${quote(ref.name)} was released, not detached: ${problem}.`, { lockName: ref.name });
}

function checkHandle(given: LockHandle | undefined, coordinator: Coordinator): Handle {
  const holds = (given as Partial<Handle> | undefined)?.holds;
  if (!holds) throw new ConfigError('detach() takes the handle of one plain or fenced lock.');
  const handle = given as Handle;
  const [hold] = holds;
  if (!hold.open) handle.assertHeld();
  const problem = holds.length > 1 ? 'it is several locks. Detach works on one' : obstacleIn(hold, coordinator);
  if (problem) throw new ConfigError(`Cannot detach ${quote(handle.name)}: ${problem}.`, { lockName: handle.name });
  return handle;
}

function obstacleIn(hold: Hold, coordinator: Coordinator): string | undefined {
  const { ref, lease } = hold;
  const kind = shownKindOf(ref);
  if (kind !== 'plain' && kind !== 'fenced') return `its kind is ${kind}. Use a plain or fenced lock`;
  if (ref.coordinator !== coordinator) return 'another client took it. Detach it through that one';
  if (hold.isShared) return 'it is re-entered. Detach the outermost hold, once those inside it have ended';
  if (lease.keepFor() > 0) return 'its holdAtLeast is not over. Leave that option out';
  return undefined;
}
