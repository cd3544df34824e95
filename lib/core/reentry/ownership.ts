import type { LockRef } from '../session/lock-ref.js';
import type { Hold } from './hold.js';
import type { Owner } from './owner.js';
import { holdsOn, type Scope } from './scope.js';

/** The hold that a call from `scope` re-enters: the owner's, if it took one in or below the scope's, or the scope's. */
export function holdToReenter(scope: Scope, ref: LockRef): Hold | undefined {
  const [scoped] = holdsOn(scope, ref);
  const { owner } = scope;
  if (!owner) return scoped;
  for (const owned of owner.holdsOn(ref)) {
    if ((!scoped || owned.isWithin(scoped)) && isInReach(owned, owner, scoped) && !isCutOff(scope, owned)) return owned;
  }
  return scoped;
}

/** What one branch took inside its own body is not open to the other branches, which must wait for that body. */
function isInReach(owned: Hold, owner: Owner, scoped: Hold | undefined): boolean {
  for (let hold: Hold | undefined = owned; hold && hold !== scoped; hold = hold.parent) {
    if (hold.open && !owner.shares(hold)) return false;
  }
  return true;
}

/** A scope that has been detached keeps its owner, but not what the owner took outside it. */
function isCutOff(scope: Scope, owned: Hold): boolean {
  const outermost = outermostOf(scope);
  return outermost.isDetached && outermostOf(owned.request.scope as Scope) !== outermost;
}

function outermostOf(scope: Scope): Scope {
  while (scope.outer) scope = scope.outer;
  return scope;
}

/** How many live holds of one lock the scope and its owner have. Reading and writing are counted apart. */
export function countHolds(scope: Scope | undefined, ref: LockRef): number {
  const holds = new Set(scope?.owner?.holdsOn(ref));
  for (const hold of holdsOn(scope, ref)) {
    holds.add(hold);
    for (const nested of hold.queue.inside) {
      if (nested.open && nested.request.manual && nested.request.scope === scope) holds.add(nested);
    }
  }
  return [...holds].filter((hold) => hold.writes === (ref.kind !== 'read') && !hold.lease.check()).length;
}
