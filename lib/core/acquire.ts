import { type Clock, sleepUntil } from './base/clock.js';
import { Busy } from './contract/busy.js';
import type { HoldClaim } from './contract/claim.js';
import { closedError, isOutage, misplacedBodyError } from './contract/errors.js';
import { describeLock, publish, tracing } from './contract/events.js';
import { leaseToAskFor } from './contract/kinds.js';
import type { LockBody } from './contract/lock-handle.js';
import type { ResolvedOptions } from './contract/request.js';
import { type Grant, Lease } from './leasing/lease.js';
import { warnIfLazy } from './reentry/body.js';
import { Handle, lostAfterCompleting } from './reentry/handle.js';
import { endAll, Hold } from './reentry/hold.js';
import { TRY_REENTRY } from './reentry/owner.js';
import { holdToReenter } from './reentry/ownership.js';
import { currentScope, type Scope, type ScopedRequest } from './reentry/scope.js';
import { conflictOf, excessOf, type LockRef, nameOf } from './session/lock-ref.js';
import { yieldIfImmediate } from './waiting/waiter.js';

const RESTART_PAUSE = 250;

/** Takes every lock or none, for a caller that releases by hand. Several must be `inLockOrder`. */
export function acquire(refs: readonly LockRef[], options: ResolvedOptions): Promise<Handle | Busy> {
  return takeAll(refs, newRequest(refs[0].coordinator.clock, options, { manual: true }));
}

/** Acquires, runs `body` in a scope, and releases. `onBusy` stands in for the body if the wait runs out. */
export async function runLocked<T>(
  refs: readonly LockRef[],
  options: ResolvedOptions,
  body: LockBody<T>,
  onBusy?: () => T | PromiseLike<T>,
): Promise<T> {
  if (typeof body !== 'function') throw misplacedBodyError(nameOf(refs));
  const handle = await takeAll(refs, newRequest(refs[0].coordinator.clock, options, { manual: false }));
  if (handle instanceof Busy) {
    if (onBusy) return onBusy();
    throw handle.toError();
  }
  let result: T;
  const scope = handle.openScope();
  try {
    result = await handle.runIn(scope, body);
    warnIfLazy(result, body, handle.holds[0]);
  } catch (error) {
    scope.close();
    await handle.end();
    throw error;
  }
  scope.close();
  const loss = await handle.end();
  if (loss) throw lostAfterCompleting(loss, result);
  return result;
}

/** Begins a call in the caller's scope. It is `manual` if the caller releases by hand. */
export function newRequest(clock: Clock, options: ResolvedOptions, { manual }: { manual: boolean }): ScopedRequest {
  const since = clock.now();
  const request = { options, since, deadline: since + options.waitTime, scope: currentScope(), manual };
  tracing.traces?.note(request);
  return request;
}

async function takeAll(refs: readonly LockRef[], request: ScopedRequest): Promise<Handle | Busy> {
  const { options, scope } = request;
  const holds: Hold[] = [];
  try {
    for (const ref of refs) {
      // With no scope there is nothing to re-enter, so the commonest call is spared an async function.
      const outcome = await (scope ? takeInScope(ref, request, scope) : ref.coordinator.enqueue(ref, request).outcome);
      if (outcome instanceof Busy) {
        await endAll(holds);
        publish('busy', describeWait(refs, ref, request));
        await yieldIfImmediate(request, ref.coordinator.clock);
        return outcome;
      }
      holds.push(outcome instanceof Hold ? outcome : holdOf(outcome, ref, request));
    }
    if (holds.length > 1 && (options.leaseTime || options.holdAtLeast)) await restartLeases(holds, request);
    for (const { lease } of holds) {
      const loss = lease.check();
      if (loss) throw loss;
    }
  } catch (error) {
    await endAll(holds);
    publish('failed', { ...describeWait(refs, refs[holds.length] ?? refs[0], request), error });
    if (isOutage(error)) await yieldIfImmediate(request, refs[0].coordinator.clock);
    throw error;
  }
  const time = refs[0].coordinator.clock.now();
  for (const { lease, parent } of holds) if (!parent) lease.start(time);
  // A copy, since an array that has grown keeps room for 16 more.
  return new Handle(nameOf(refs), holds.slice(), time);
}

/** The handle of one grant, for a feature that has waited for it in its own way. */
export function handleOf(grant: Grant<HoldClaim>, ref: LockRef, request: ScopedRequest): Handle {
  const hold = holdOf(grant, ref, request);
  const time = ref.coordinator.clock.now();
  hold.lease.start(time);
  return new Handle(ref.name, [hold], time);
}

function describeWait(refs: readonly LockRef[], ref: LockRef, { options, since }: ScopedRequest) {
  const { connection, clock } = ref.coordinator;
  return { ...describeLock(ref, connection, options.label, nameOf(refs)), waitTime: clock.now() - since };
}

/** Re-enters a hold of the scope or its owner if there is one, and otherwise waits like any other caller. */
async function takeInScope(ref: LockRef, request: ScopedRequest, scope: Scope): Promise<Hold | Busy> {
  const { reentrant } = request.options;
  const owner = reentrant ? scope.owner : undefined;
  for (;;) {
    const parent = reentrant ? holdToReenter(scope, ref) : undefined;
    const nested = parent && nest(parent, ref, request);
    if (nested?.repeatsParent) return record(nested, request);

    const waiter = parent && nested ? parent.queue.join(nested, request) : ref.coordinator.enqueue(ref, request);
    owner?.track(waiter, ref);
    let outcome;
    try {
      outcome = await waiter.outcome;
    } catch (error) {
      await nested?.end();
      if (error === TRY_REENTRY) continue;
      throw error;
    }
    if (outcome instanceof Hold) return record(outcome, request);
    if (!(outcome instanceof Busy)) return holdOf(outcome, ref, request);

    await nested?.end();
    // The holder that it saw may be another branch of the same owner, which has only just got the lock.
    const newParent = owner && holdToReenter(scope, ref);
    if (!newParent || newParent === parent) return outcome;
  }
}

function nest(parent: Hold, ref: LockRef, request: ScopedRequest): Hold {
  request.options.signal?.throwIfAborted();
  const { lease } = parent;
  const obstacle =
    lease.check() ?? conflictOf(parent.ref.kind, lease.token !== undefined, ref) ?? excessOf(lease.ref, ref);
  if (obstacle) throw obstacle;
  return new Hold(ref, lease, request, parent, request.manual && request.scope?.owner?.shares(parent));
}

function holdOf(grant: Grant<HoldClaim>, ref: LockRef, request: ScopedRequest): Hold {
  grant.lease ??= new Lease(ref.coordinator, ref, grant, request);
  grant.lease.request = request;
  return record(new Hold(ref, grant.lease, request), request);
}

/** A hold that is taken by hand belongs to the owner, if there is one. */
function record(hold: Hold, { scope, manual, options }: ScopedRequest): Hold {
  if (manual) scope?.owner?.add(hold, options.reentrant);
  return hold;
}

/**
 * The time spent waiting for later locks is not charged to the earlier ones. This is the last step of the wait, so it
 * rides out an outage and ends on an abort or a shutdown, as the steps before it do.
 */
async function restartLeases(holds: readonly Hold[], { options, deadline }: ScopedRequest): Promise<void> {
  const { clock } = holds[0].ref.coordinator;
  const since = clock.now();
  const fresh = holds.filter(({ parent }) => !parent);
  const limit = fresh.reduce((min, { ref }) => Math.min(min, since + ref.coordinator.settings.outageTimeout), deadline);
  const restart = ({ lease, ref }: Hold) => lease.extend(leaseToAskFor(ref.kind, options, ref.coordinator.settings));
  for (let isDone = false; !isDone;) {
    try {
      await Promise.all(fresh.map(restart));
      isDone = true;
    } catch (error) {
      if (!isOutage(error) || clock.now() >= limit) throw error;
      await sleepUntil(Math.min(clock.now() + RESTART_PAUSE, limit), clock);
    }
    options.signal?.throwIfAborted();
    for (const { ref } of fresh) if (ref.coordinator.closed) throw closedError(ref.name);
  }
}
