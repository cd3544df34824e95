import { checkName, resolveOptions } from '../config/call-options.js';
import { Busy } from '../core/contract/busy.js';
import { nextHolderId } from '../core/contract/holder-id.js';
import type { Store } from '../core/contract/store.js';
import type { Coordinator } from '../core/session/coordinator.js';
import { checkLeaseTime, readTicket, spent } from './ticket.js';

/** Lengthens a parked lock. It goes through the wait loop, which rides out outages as it does for `resume`. */
export async function renew(
  { store, coordinator }: { store: Store; coordinator: Coordinator },
  ticket: string,
  given: number,
): Promise<{ name: string; token: number | undefined }> {
  const { kind, name, parkedId } = readTicket(ticket);
  const leaseTime = checkLeaseTime(given, 'renew', checkName(name));
  const options = resolveOptions({ leaseTime, maxWaiters: Infinity }, coordinator.settings.waitTime, name);
  const parking = store.parking(kind, name, parkedId);
  const source = { newClaim: () => parking.newRenewal(() => spent('renew', name)) };

  const since = coordinator.clock.now();
  const request = { options, since, deadline: since + options.waitTime };
  // A queue of its own, since one ticket's answer says nothing of another's.
  const grant = await coordinator.enqueue({ name, kind: 'ticket', variant: nextHolderId(), source }, request).outcome;
  if (grant instanceof Busy) throw grant.toError();
  return { name, token: grant.token };
}
