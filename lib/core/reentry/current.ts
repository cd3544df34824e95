import { context } from '../base/context.js';
import type { LockHandle } from '../contract/lock-handle.js';
import { Owner } from './owner.js';
import { currentScope, Scope } from './scope.js';

/** The handle of the innermost locked body, or of the innermost one that holds `name`. `undefined` outside any. */
export function currentLock(name?: string): LockHandle | undefined {
  for (let scope = currentScope(); scope; scope = scope.outer) {
    const { handle } = scope;
    // A feature's hold is not a lock of the caller's, and must not hide the one around it.
    if (!handle?.holds[0].open || handle.holds[0].ref.namespace) continue;
    if (name === undefined || name === handle.name) return handle;
    const member = handle.holdsNamed(name).at(0);
    if (member) return member.lease.token === undefined ? handle : handle.withToken(member.lease.token);
  }
  return undefined;
}

/** Runs `body` with a new owner, to which the locks that it takes by hand belong. */
export function runAsOwner<T>(body: () => T): T {
  return context.run(new Scope(undefined, currentScope(), new Owner()), body);
}
