// What a client holds and waits for: all of it for a snapshot, and the oldest of it for other processes.
import { tracing } from '../core/contract/events.js';
import { leaseOf, shownKindOf } from '../core/contract/kinds.js';
import type { Coordinator, Wait } from '../core/session/coordinator.js';
import type { Draft } from './publisher.js';
import type { Activity } from './records.js';
import type { Sample } from './sampler.js';
import type { LockSnapshot } from './snapshot.js';

export function snapshotOf(coordinator: Coordinator): LockSnapshot {
  const time = coordinator.clock.now();
  const describe = ({ ref, request }: Wait) => ({
    name: ref.name,
    kind: shownKindOf(ref),
    label: request.options.label,
  });
  const waits = coordinator.waitingPlaces().flatMap((place) => (place.hasWaiters === false ? [] : [...place.all()]));
  return {
    holds: coordinator.watchdog.all().map((lease) => ({ ...describe(lease), heldFor: time - lease.heldSince })),
    waits: waits.map((wait) => ({ ...describe(wait), waitedFor: time - wait.request.since })),
  };
}

/** What to post about each name. */
export function activityOf(sample: Sample): Map<string, Draft<Activity>> {
  const { coordinator, cutoff, oldestLeases, waits, oldestWaits } = sample;
  const drafts = new Map<string, Draft<Activity>>();
  const draftFor = ({ ref: { name, kind }, request }: Wait) => {
    const draft = drafts.get(name) ?? { body: { holds: [], waits: [], waiters: {} }, lease: Infinity };
    draft.lease = Math.min(draft.lease, leaseOf(kind, request.options, coordinator.settings));
    drafts.set(name, draft);
    return draft.body;
  };
  for (const wait of oldestWaits) {
    draftFor(wait).waits.push(describeCall(wait, wait.request.since));
  }
  for (const { ref } of waits) {
    const waiters = drafts.get(ref.name)?.body.waiters;
    const kind = shownKindOf(ref);
    if (waiters) waiters[kind] = (waiters[kind] ?? 0) + 1;
  }
  for (const lease of oldestLeases) {
    // Since it was seen, it may have ended or been handed off.
    if (lease.hasEnded || lease.heldSince > cutoff) continue;
    draftFor(lease).holds.push({ ...describeCall(lease, lease.heldSince), id: lease.storedId });
  }
  return drafts;
}

function describeCall({ ref, request }: Wait, since: number) {
  const kind = shownKindOf(ref);
  return { kind, label: request.options.label, traceId: tracing.traces?.idOf(request), since: Math.round(since) };
}
