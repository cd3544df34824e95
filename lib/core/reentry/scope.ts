import { context } from '../base/context.js';
import type { WaitGroup } from '../base/wait-group.js';
import type { LockRequest } from '../contract/request.js';
import { isSameLock, type LockIdentity } from '../session/lock-ref.js';
import type { Hold, HoldHandle } from './hold.js';
import type { Owner } from './owner.js';

/** A request with where it was made. */
export interface ScopedRequest extends LockRequest {
  readonly scope: Scope | undefined;
  /** A `lock()` or `tryLock()`, which opens no scope. */
  readonly manual: boolean;
}

/** A locked body, with all that it awaits or starts. */
export class Scope {
  outer: Scope | undefined;
  isDetached = false;
  /**
   * How many open scopes hold each name, among all that are nested in one outermost scope. It lets a call for any
   * other name skip the walk outwards. A scope with nothing nested in it has none.
   */
  private nestedNames: Map<string, number> | undefined;
  /** The groups in which it counts as a running body, so that its clients' shutdowns wait for it. */
  private readonly running: WaitGroup | WaitGroup[] | undefined;

  constructor(
    /** Cleared when the body ends, so that work it left behind has no rights. */
    public handle: HoldHandle | undefined,
    outer: Scope | undefined,
    readonly owner: Owner | undefined = outer?.owner,
  ) {
    this.running = handle && beginBody(handle.holds);
    // Skipping ended scopes keeps a job that reschedules itself from growing a chain without end.
    while (outer && !outer.handle) outer = outer.outer;
    this.outer = outer;
    if (!outer) return;
    if (!outer.nestedNames) outer.countNames((outer.nestedNames = new Map<string, number>()), 1);
    this.countNames((this.nestedNames = outer.nestedNames), 1);
  }

  close(): void {
    if (this.nestedNames) this.countNames(this.nestedNames, -1);
    this.handle = undefined;
    if (Array.isArray(this.running)) for (const group of this.running) group.end();
    else this.running?.end();
  }

  /** Its caller has gone on without it. From here it re-enters only what has been taken inside it. */
  detach(): void {
    this.outer = undefined;
    this.isDetached = true;
  }

  mayHold(name: string): boolean {
    return this.nestedNames?.has(name) ?? true;
  }

  private countNames(counts: Map<string, number>, change: 1 | -1): void {
    for (const { ref } of this.handle?.holds ?? []) {
      const count = (counts.get(ref.name) ?? 0) + change;
      if (count > 0) counts.set(ref.name, count);
      else counts.delete(ref.name);
    }
  }
}

/** Nearly every body is on one client, and is spared the memory of a list. */
function beginBody(holds: readonly Hold[]): WaitGroup | WaitGroup[] {
  const begin = ({ ref }: Hold) => {
    ref.coordinator.bodies.begin();
    return ref.coordinator.bodies;
  };
  return holds.length === 1 ? begin(holds[0]) : holds.map(begin);
}

export function currentScope(): Scope | undefined {
  return context.getStore() as Scope | undefined;
}

/** The open holds of one lock that `scope` runs under, innermost first. */
export function* holdsOn(scope: Scope | undefined, ref: LockIdentity): Generator<Hold> {
  if (!scope?.mayHold(ref.name)) return;
  for (let each: Scope | undefined = scope; each; each = each.outer) {
    for (const hold of each.handle?.holdsNamed(ref.name) ?? []) if (hold.open && isSameLock(hold.ref, ref)) yield hold;
  }
}
