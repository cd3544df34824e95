// Finds the holds under which each of a client's long waits is made.
import { nextHolderId } from '../../core/contract/holder-id.js';
import { leaseOf, shownKindOf, TRAITS } from '../../core/contract/kinds.js';
import type { LockRequest } from '../../core/contract/request.js';
import type { Lease } from '../../core/leasing/lease.js';
import type { Hold } from '../../core/reentry/hold.js';
import type { ScopedRequest } from '../../core/reentry/scope.js';
import type { Wait } from '../../core/session/coordinator.js';
import type { Link } from '../records.js';
import type { Sample } from '../sampler.js';
import { inSlices } from '../slices.js';

const MOST_LINKS = 500;
/** How many holds one sample looks at, and how many of those for one wait. */
const MOST_STEPS = 50_000;
const STEPS_PER_WAIT = 250;

export interface LocalLink extends Link {
  /** None for a waiting writer. */
  readonly lease: Lease | undefined;
  /** The lease's length. */
  readonly duration: number;
}

/** Something that a waiting caller has, and that others may be waiting for. */
interface Held {
  readonly lease: Lease;
  readonly ref: Wait['ref'];
  /** Of the call that took it. */
  readonly request: LockRequest;
  /** For a re-entry, the queue in which its siblings wait. */
  readonly within?: object;
}

const ids = new WeakMap<object, string>();

function idOf(thing: object): string {
  const id = ids.get(thing) ?? nextHolderId();
  ids.set(thing, id);
  return id;
}

function endOf(identity: object, { ref, request, within }: Wait) {
  const [name, kind, family] = [ref.name, shownKindOf(ref), ref.namespace?.title ?? TRAITS[ref.kind].family];
  const { label } = request.options;
  return { id: idOf(identity), name, kind, family, label, weight: ref.weight, within: within && idOf(within) };
}

export async function linksOf(sample: Sample): Promise<LocalLink[]> {
  const { coordinator, cutoff, waits } = sample;
  const siblingQueues = new Set(waits.map(({ within }) => within));
  const links = new Map<string, LocalLink>();

  const add = (wait: Wait, held: Held | undefined) => {
    const awaited = endOf(wait, wait);
    const hold = held ? endOf(held.request, held) : awaited;
    const duration = leaseOf((held ?? wait).ref.kind, (held ?? wait).request.options, coordinator.settings);
    // Of many waits for one thing under one hold, the oldest stands for all.
    const key = JSON.stringify([
      held && hold.id,
      hold.name,
      hold.within,
      awaited.name,
      awaited.kind,
      awaited.weight,
      awaited.within,
    ]);
    const known = links.get(key);
    // A read that is nested in a write comes first, but it is the write that keeps others out.
    const isStronger = known?.hold.kind === 'read' && hold.kind === 'write';
    if (!known || isStronger) links.set(key, { hold, wait: awaited, lease: held?.lease, duration });
  };

  let steps = 0;
  await inSlices(await interleave(sample), (wait) => {
    if (links.size >= MOST_LINKS || steps >= MOST_STEPS) return;
    if (wait.ref.kind === 'write' && !wait.within) add(wait, undefined);
    const lastStep = steps + STEPS_PER_WAIT;
    for (const held of heldBy(wait, sample)) {
      if (links.size >= MOST_LINKS || ++steps > lastStep) break;
      const isAwaitable = held.within === undefined || siblingQueues.has(held.within);
      if (isAwaitable && held.lease.heldSince <= cutoff && held.lease.keepsOthersOut) add(wait, held);
    }
  });
  return [...links.values()];
}

/** Each name's oldest wait, then each name's second, and so on: a crowd on one name must not use up the bounds. */
async function interleave({ waits, lists }: Sample): Promise<Wait[]> {
  const latest = new Map<string, { wait: Wait; rank: number }>();
  const byRank: Wait[][] = [];
  await inSlices(waits, (wait) => {
    const previous = latest.get(wait.ref.name);
    if (previous && !lists.has(wait.request) && areAlike(previous.wait, wait)) return;
    const rank = previous ? previous.rank + 1 : 0;
    latest.set(wait.ref.name, { wait, rank });
    (byRank[rank] ??= []).push(wait);
  });
  return byRank.flat();
}

/** Two such waits for one name give the same links. */
function areAlike(a: Wait, b: Wait): boolean {
  const scopeOf = (request: Partial<ScopedRequest>) => request.scope;
  const isSameAsk = shownKindOf(a.ref) === shownKindOf(b.ref) && a.ref.weight === b.ref.weight;
  return isSameAsk && scopeOf(a.request) === scopeOf(b.request) && a.within === b.within;
}

function* heldBy({ request }: Wait, { lists, coordinator }: Sample): Generator<Held> {
  for (const lease of lists.get(request) ?? []) if (lease.isProvisional) yield { lease, ref: lease.ref, request };
  for (const hold of holdsAround(request)) {
    const { lease, ref } = hold;
    if (!hold.open || ref.coordinator.keyspace !== coordinator.keyspace) continue;
    // The hold's kind, and not the lease's: a write lock is downgraded once only reads are left in it.
    yield { lease, ref: { ...ref, weight: lease.ref.weight }, request: lease.request };
    // An outer hold stays occupied, even after it has ended, for as long as anything nested in it is open.
    for (let inner = hold, depth = 0; inner.parent && depth < STEPS_PER_WAIT; inner = inner.parent, depth++) {
      if (!inner.repeatsParent) yield { lease, ref: inner.ref, request: inner.request, within: inner.parent.queue };
    }
  }
}

function* holdsAround(request: Partial<ScopedRequest>): Generator<Hold> {
  for (let scope = request.scope; scope; scope = scope.outer) {
    yield* scope.handle?.holds ?? [];
    if (scope.owner && scope.owner !== scope.outer?.owner) yield* scope.owner.holds();
  }
}
