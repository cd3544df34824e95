import { Logger } from '@nestjs/common';
import { checkName, checkNames, termsOf } from '../config/call-options.js';
import type { Claim, ClaimSource } from '../core/claim.js';
import { now } from '../core/clock.js';
import { Coordinator } from '../core/coordinator.js';
import type { Sharing } from '../core/line.js';
import type { CoreSettings, LockKind, LockOptions, Terms } from '../core/options.js';
import type { Store } from '../core/store.js';
import { inLockOrder, type LockTarget, type Target } from '../core/target.js';
import { Busy } from '../core/waiter.js';

export const logger = new Logger('Redisson');

/** A store joined to the core: what a client, its objects, the service and the decorators all work through. */
export class Engine {
  readonly coordinator: Coordinator;
  /** The latest caller's total goes with the next attempt, whoever makes it, so that old waiters cannot undo it. */
  private readonly unsentTotals = new Map<string, number>();
  private closing: Promise<void> | undefined;

  constructor(
    readonly store: Store,
    { waitTime, lockWatchdogTimeout, outageTimeout, shutdownTimeout }: CoreSettings,
    keyspace: string,
  ) {
    this.coordinator = new Coordinator(
      { waitTime, lockWatchdogTimeout, outageTimeout, shutdownTimeout },
      logger,
      keyspace,
    );
  }

  get isClosed(): boolean {
    return this.coordinator.closed;
  }

  lock(name: string, kind: LockKind): LockTarget {
    return { coordinator: this.coordinator, name, kind, source: this.store.lock(kind, checkName(name)) };
  }

  locks(names: string | readonly string[], kind: LockKind = 'plain'): LockTarget[] {
    if (typeof names === 'string') return [this.lock(names, kind)];
    return inLockOrder(checkNames(names).map((name) => this.lock(name, kind)));
  }

  permit(name: string, total: number): Target {
    const { coordinator, unsentTotals } = this;
    const stored = this.store.permit(checkName(name), total, () => {
      const latest = unsentTotals.get(name);
      unsentTotals.delete(name);
      return latest;
    });
    const source = { newClaim: () => stored.newClaim(), onWait: () => void unsentTotals.set(name, total) };
    return { coordinator, name, kind: 'permit', variant: String(total), source };
  }

  terms(options: LockOptions, lockName?: string, defaultWaitTime = this.coordinator.settings.waitTime): Terms {
    return termsOf(options, defaultWaitTime, lockName);
  }

  /** Waits in a line for something that the core need not keep alive. */
  async wait<C extends Claim>(
    label: string,
    name: string,
    sharing: Sharing,
    source: ClaimSource<C>,
    terms: Terms,
  ): Promise<C | Busy> {
    const { signal, waitTime, leaseTime = Infinity } = terms;
    signal?.throwIfAborted();
    const since = now();
    const patience = { since, deadline: since + waitTime, signal };
    const grant = await this.coordinator.enqueue(label, name, sharing, {
      source,
      lease: leaseTime,
      transferable: false,
      patience,
    }).outcome;
    return grant instanceof Busy ? grant : grant.claim;
  }

  close(): Promise<void> {
    return (this.closing ??= this.coordinator.close().then((deadline) => this.store.close(deadline)));
  }
}
