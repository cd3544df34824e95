import { runLocked } from '../core/acquire.js';
import type { LockBody } from '../core/contract/lock-handle.js';
import type { LockKind, LockOptions } from '../core/contract/options.js';
import type { Engine } from './engine.js';

/** A call for a body to run under, as plain data: it can come from another copy of the package. */
export interface GuardedCall {
  readonly names: string | readonly string[];
  /** Already checked. With `permits` the call is for a permit. */
  readonly options: LockOptions & { kind?: LockKind; permits?: number; weight?: number };
  /** Stands in for the body if the wait runs out, and makes `waitTime` default to 0. */
  readonly onBusy?: () => unknown;
}

export function runGuarded(engine: Engine, call: GuardedCall, body: LockBody<unknown>): Promise<unknown> {
  const { names, options, onBusy } = call;
  const refs =
    options.permits === undefined
      ? engine.locks(names, options.kind)
      : [engine.permit(names as string, options.permits, options.weight)];
  return runLocked(refs, engine.resolve(options, undefined, onBusy ? 0 : undefined), body, onBusy);
}
