import { Logger } from '@nestjs/common';
import { checkName, checkNames, checkWeight, resolveOptions } from '../config/call-options.js';
import { isolated, SummarisingLog } from '../core/base/log.js';
import { Busy } from '../core/contract/busy.js';
import type { Claim } from '../core/contract/claim.js';
import type { LockKind, LockOptions } from '../core/contract/options.js';
import type { ResolvedOptions } from '../core/contract/request.js';
import type { CoreSettings } from '../core/contract/settings.js';
import type { Store } from '../core/contract/store.js';
import { Coordinator } from '../core/session/coordinator.js';
import { inLockOrder, type InspectableLockRef, type LockRef } from '../core/session/lock-ref.js';
import type { Waitable } from '../core/waiting/queued-waiter.js';
import { yieldIfImmediate } from '../core/waiting/waiter.js';
import { SingleFlights } from '../flight/single-flights.js';
import type { FlightStore } from '../flight/source.js';
import type { InspectableStore } from '../inspection/inventory.js';
import { Monitor } from '../presence/monitor.js';
import { PermitTotals } from './permit-totals.js';

export const logger = isolated(new Logger('Redisson'));

/** For warnings that may repeat, and belong to no one client. */
export const sharedLog = new SummarisingLog(logger);

/** A store joined to the core: what a client, its objects, the service and the decorators all work through. */
export class Engine {
  readonly coordinator: Coordinator;
  readonly monitor: Monitor;
  readonly flights: SingleFlights;
  /** Shared by all calls that give no options. */
  readonly defaultOptions: ResolvedOptions;
  private readonly permitTotals = new PermitTotals();
  private closing: Promise<void> | undefined;

  constructor(
    readonly store: Store & FlightStore & InspectableStore,
    given: CoreSettings & { readonly connection?: string },
    keyspace: string,
  ) {
    // Picked one by one, because the given object also holds the credentials, and anyone may log a lock.
    const { waitTime, lockWatchdogTimeout, outageTimeout, shutdownTimeout, maxHoldTime, maxWaiters } = given;
    const settings = { waitTime, lockWatchdogTimeout, outageTimeout, shutdownTimeout, maxHoldTime, maxWaiters };
    this.coordinator = new Coordinator(settings, logger, store.clock, keyspace, given.connection);
    this.defaultOptions = this.resolve({});
    this.monitor = new Monitor(this.coordinator, store);
    this.flights = new SingleFlights(this.coordinator, store);
  }

  get isClosed(): boolean {
    return this.coordinator.closed;
  }

  lock(name: string, kind: LockKind): InspectableLockRef {
    return { coordinator: this.coordinator, name, kind, source: this.store.lock(kind, checkName(name)) };
  }

  locks(names: string | readonly string[], kind: LockKind = 'plain'): InspectableLockRef[] {
    if (typeof names === 'string') return [this.lock(names, kind)];
    return inLockOrder(checkNames(names).map((name) => this.lock(name, kind)));
  }

  permit(name: string, permits: number, weight = 1): LockRef {
    checkWeight(weight, permits, name);
    let slot = { latest: { permits, isStored: false } };
    const source = this.store.permit(checkName(name), () => slot.latest, weight);
    // A call that is rejected at once, or re-enters an older one, must not change the total for those who wait.
    const onEnqueued = () => void (slot = this.permitTotals.share(name, slot.latest));
    const { coordinator } = this;
    return { coordinator, name, kind: 'permit', variant: String(permits), weight, source, onEnqueued };
  }

  resolve(
    options: LockOptions,
    lockName?: string,
    defaultWaitTime = this.coordinator.settings.waitTime,
  ): ResolvedOptions {
    return resolveOptions(options, defaultWaitTime, lockName);
  }

  /** Waits for something that the core need not keep alive, and gives the claim that was granted. */
  async wait<C extends Claim>(ref: Waitable<C>, options: ResolvedOptions): Promise<C | Busy> {
    const { clock } = this.coordinator;
    const since = clock.now();
    const request = { options, since, deadline: since + options.waitTime };
    const grant = await this.coordinator.enqueue(ref, request).outcome;
    if (!(grant instanceof Busy)) return grant.claim;
    await yieldIfImmediate(request, clock);
    return grant;
  }

  close(): Promise<void> {
    return (this.closing ??= this.coordinator.close().then(async (deadline) => {
      await this.monitor.stop();
      await this.store.close(deadline);
    }));
  }
}
