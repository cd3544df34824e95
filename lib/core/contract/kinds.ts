import type { LockKind } from './options.js';
import type { ResolvedOptions } from './request.js';
import type { CoreSettings } from './settings.js';

/** What is held through a handle, under a lease. */
export type HoldKind = LockKind | 'red' | 'permit';

/** What a caller can wait for. The core does not keep the last four alive. */
export type WaitKind = HoldKind | 'semaphore' | 'expirable-semaphore' | 'latch' | 'ticket';

/** A feature's own names. Each is unrelated to the lock that is called the same, and is no lock of the user's. */
export interface Namespace {
  /** What operators see in place of the kind. */
  readonly title: string;
  /** The fields that mark its events. */
  readonly mark: object;
}

export function shownKindOf(ref: { readonly kind: WaitKind; readonly namespace?: Namespace }): string {
  return ref.namespace?.title ?? ref.kind;
}

/** What a grant means for the callers that wait behind it. */
export type Sharing =
  | 'exclusive' // They wait for its release.
  | 'in-order' // They wait too, but the store keeps their order, so each asks as it comes.
  | 'together' // They can all have one too.
  | 'counted'; // Some of them may be able to have one.

interface Traits {
  /** Kinds of one family may share a name. */
  readonly family: string;
  readonly sharing: Sharing;
  /** Kinds with the same value wait in one queue. */
  readonly queue: string;
  /** With no `leaseTime` it never expires, and so needs no watchdog. */
  readonly lasting?: true;
}

export const TRAITS: Record<WaitKind, Traits> = {
  plain: { family: 'mutex', sharing: 'exclusive', queue: 'mutex' },
  fenced: { family: 'mutex', sharing: 'exclusive', queue: 'mutex' },
  fair: { family: 'mutex', sharing: 'in-order', queue: 'fair' },
  read: { family: 'read-write', sharing: 'together', queue: 'read' },
  write: { family: 'read-write', sharing: 'exclusive', queue: 'write' },
  red: { family: 'red', sharing: 'exclusive', queue: 'red' },
  permit: { family: 'permit', sharing: 'counted', queue: 'permit' },
  semaphore: { family: 'semaphore', sharing: 'counted', queue: 'semaphore', lasting: true },
  'expirable-semaphore': { family: 'permit', sharing: 'counted', queue: 'expirable', lasting: true },
  latch: { family: 'latch', sharing: 'together', queue: 'latch', lasting: true },
  ticket: { family: 'ticket', sharing: 'together', queue: 'ticket' },
};

/** What each renewal asks for, or the fixed lease. `Infinity` for what never expires. */
export function leaseOf(kind: WaitKind, options: ResolvedOptions, settings: CoreSettings): number {
  return (
    options.leaseTime ?? (TRAITS[kind].lasting ? Infinity : (options.watchdogTimeout ?? settings.lockWatchdogTimeout))
  );
}

/** The first lease also covers `holdAtLeast`, so that it holds even if the process dies. */
export function leaseToAskFor(kind: WaitKind, options: ResolvedOptions, settings: CoreSettings): number {
  return Math.max(leaseOf(kind, options, settings), options.holdAtLeast);
}

/** Whether such a hold can pass from one local caller to the next, with no request to Redis. */
export function canHandOff(kind: WaitKind, { leaseTime, watchdogTimeout, holdAtLeast }: ResolvedOptions): boolean {
  return kind === 'plain' && leaseTime === undefined && watchdogTimeout === undefined && holdAtLeast === 0;
}
