import { quote } from '../base/text.js';
import type { HoldClaim, LockSource } from '../contract/claim.js';
import { LockConflictError } from '../contract/errors.js';
import { type HoldKind, TRAITS } from '../contract/kinds.js';
import type { Waitable } from '../waiting/queued-waiter.js';
import type { Coordinator, Enqueueable } from './coordinator.js';

/** Something to hold: a name, of a kind, on a client. */
export interface LockRef extends Waitable<HoldClaim>, Enqueueable {
  readonly coordinator: Coordinator;
  readonly kind: HoldKind;
}

/** Any but a permit. */
export interface InspectableLockRef extends LockRef {
  readonly source: LockSource;
}

export type LockIdentity = Omit<LockRef, 'source'>;

export function isSameLock(a: LockIdentity, b: LockIdentity): boolean {
  // Red locks are the same only on the same servers; a permit's variant is just its total.
  return (
    a.name === b.name &&
    a.coordinator === b.coordinator &&
    a.namespace === b.namespace &&
    (a.kind !== 'red' || b.kind !== 'red' || a.variant === b.variant)
  );
}

/** Why a hold of one kind cannot be re-entered as another, if it cannot. */
export function conflictOf(held: HoldKind, hasToken: boolean, { kind, name }: LockRef): LockConflictError | undefined {
  let problem: string | undefined;
  if (TRAITS[held].family !== TRAITS[kind].family) problem = 'Use one kind of lock for a name';
  else if (held === 'read' && kind === 'write')
    problem = 'Two readers that both upgrade would deadlock: take the write lock first';
  else if (kind === 'fenced' && !hasToken) problem = 'That hold has no token: make the outer lock fenced too';
  if (!problem) return undefined;
  return new LockConflictError(
    `Cannot take ${quote(name)} as a ${kind} lock inside a ${held} hold of it. ${problem}.`,
    { lockName: name },
  );
}

/** A nested call reuses its scope's permits. Waiting for more while holding some could deadlock. */
export function excessOf(
  { weight: held = 1 }: Pick<LockRef, 'weight'>,
  { name, weight = 1 }: LockRef,
): LockConflictError | undefined {
  if (weight <= held) return undefined;
  return new LockConflictError(
    `Cannot take ${weight} permits of ${quote(name)} inside a hold of ${held}. Give the outer call the larger weight.`,
    { lockName: name },
  );
}

/** Of two ways to take one lock, the one that serves for both: write over read, and fenced over plain. */
function strongerOf<T extends LockRef>(a: T, b: T): T {
  if (!conflictOf(a.kind, a.kind === 'fenced', b)) return a;
  const conflict = conflictOf(b.kind, b.kind === 'fenced', a);
  if (conflict) throw conflict;
  return b;
}

/** Each lock once, in the one order that every process uses, so that lists cannot deadlock. */
export function inLockOrder<T extends LockRef>(refs: readonly T[]): T[] {
  const byName = new Map<string, T[]>();
  for (const ref of refs) {
    const namesakes = byName.get(ref.name) ?? [];
    const twin = namesakes.findIndex((other) => isSameLock(other, ref));
    if (twin >= 0) namesakes[twin] = strongerOf(namesakes[twin], ref);
    else byName.set(ref.name, [...namesakes, ref]);
  }
  return [...byName.values()]
    .flat()
    .map((ref) => ({ ref, name: Buffer.from(ref.name), keyspace: Buffer.from(ref.coordinator.keyspace) }))
    .sort((a, b) => a.name.compare(b.name) || a.keyspace.compare(b.keyspace))
    .map(({ ref }) => ref);
}

export function nameOf(refs: readonly LockRef[]): string {
  return refs.length === 1 ? refs[0].name : refs.map(({ name }) => name).join(',');
}
