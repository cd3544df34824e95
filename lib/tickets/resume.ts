import { checkName, checkOptions, resolveOptions } from '../config/call-options.js';
import { acquire } from '../core/acquire.js';
import { Busy } from '../core/contract/busy.js';
import { nextHolderId } from '../core/contract/holder-id.js';
import type { LockHandle } from '../core/contract/lock-handle.js';
import type { LockOptions } from '../core/contract/options.js';
import type { Store } from '../core/contract/store.js';
import { currentScope } from '../core/reentry/scope.js';
import type { Coordinator } from '../core/session/coordinator.js';
import type { LockRef } from '../core/session/lock-ref.js';
import { readTicket, spent } from './ticket.js';

/** Takes a parked lock as any lock is taken, so that the core rides out outages and hands back a late grant. */
export async function resume(
  { store, coordinator }: { store: Store; coordinator: Coordinator },
  ticket: string,
  given: LockOptions | undefined,
): Promise<LockHandle> {
  const { kind, name, parkedId } = readTicket(ticket);
  const options = resolveOptions(checkOptions('lock', given, checkName(name)), coordinator.settings.waitTime, name);
  const parking = store.parking(kind, name, parkedId);
  const source = { newClaim: () => parking.newClaim(() => spent('resume', name)) };
  // It has a queue of its own, because those in the name's queue are waiting for the parked hold to end.
  const ref: LockRef = { coordinator, name, kind, source, variant: `resume ${nextHolderId()}` };

  // Only Redis can say whether a ticket is good, so a hold that the caller already has must not stand in for it.
  const handle = await acquire([ref], { ...options, reentrant: false, maxWaiters: Infinity });
  if (handle instanceof Busy) throw handle.toError();
  const owner = options.reentrant ? currentScope()?.owner : undefined;
  owner?.forget(handle.holds[0]);
  owner?.add(handle.holds[0], true);
  return handle;
}
