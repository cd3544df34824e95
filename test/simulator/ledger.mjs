// What the callers saw: who asked for what, and who is inside. Workloads write it, and invariants read it.
import { EventEmitter } from 'node:events';
import { world } from './world/world.mjs';

export const wasBusy = (call) => call.wasBusy || call.error?.code === 'LOCK_BUSY';

function isHeld(handle) {
  try {
    handle?.assertHeld?.();
    return !handle?.signal.aborted;
  } catch {
    return false;
  }
}

/**
 * Emits `begin` and `end` with a call, `enter`, `lose` and `exit` with a hold, and `death` with a process.
 * Workloads add `keep` (a name stays taken with nobody inside), `branch` and `detach`. For the rest see simulation.mjs.
 */
export class Ledger extends EventEmitter {
  /** The calls and holds of live processes that have not ended. */
  calls = new Set();
  holds = new Set();
  totals = { calls: 0, holds: 0 };
  /** How many holds each kind has had. */
  heldKinds = {};

  constructor(servers) {
    super();
    this.setMaxListeners(0);
    this.servers = servers;
  }

  /**
   * Runs `work(call)` as one call, and resolves to its record. `about` has the `resources` that it wants, its `kind`, the
   * `options` that it passes, and whatever else an invariant needs.
   */
  async track(about, work) {
    const { process, now } = world;
    const id = `c${++this.totals.calls}`;
    const call = { id, process, since: now, exposedSince: now, isWaiting: true, weight: 1, options: {}, ...about };
    call.title = `${id} (${call.kind} ${call.resources.map(({ name }) => name)}, in ${process.name})`;
    for (const other of this.calls) {
      // A caller can be handed what a neighbour asked for.
      if (other.process !== process || other.resources[0]?.group !== call.resources[0]?.group) continue;
      call.exposedSince = Math.min(call.exposedSince, other.exposedSince);
    }
    call.options.signal?.addEventListener('abort', () => (call.abortedAt = world.now));
    if (world.lines) world.trace(process.name, `calls ${call.title} ${JSON.stringify(call.options)}`);
    this.calls.add(call);
    this.emit('begin', call);
    try {
      call.result = await work(call);
    } catch (error) {
      call.error = error;
    }
    call.endedAt = world.now;
    world.trace(process.name, `ends ${id}${call.error ? ` with ${call.error.name}: ${call.error.message}` : ''}`);
    this.calls.delete(call);
    this.emit('end', call);
    return call;
  }

  enter(call, resource, handle) {
    const { kind, process } = call;
    const hold = { call, resource, handle, kind, process, isValid: isHeld(handle), since: world.now };
    this.totals.holds++;
    this.heldKinds[kind] = (this.heldKinds[kind] ?? 0) + 1;
    world.trace(process.name, `enters ${resource.name} as ${call.id}`);
    handle?.signal.addEventListener('abort', () => {
      if (!this.holds.has(hold)) return;
      Object.assign(hold, { isValid: false, lostAt: world.now });
      world.trace(process.name, `is told that ${call.id} has lost ${resource.name}`);
      this.emit('lose', hold);
    });
    this.emit('enter', hold);
    call.isWaiting = false;
    this.holds.add(hold);
    return hold;
  }

  exit(hold) {
    hold.isValid = isHeld(hold.handle);
    world.trace(hold.process.name, `leaves ${hold.resource.name} as ${hold.call.id}`);
    this.holds.delete(hold);
    this.emit('exit', hold);
  }

  holdsOf(resource) {
    return [...this.holds].filter((hold) => hold.resource === resource);
  }

  /** Whether Redis lost its data under this call, which suspends most promises. */
  spansWipe(call) {
    return this.servers.some(({ wipedAt }) => wipedAt >= call.exposedSince);
  }

  /** A dead process ends nothing. */
  bury(process) {
    for (const call of this.calls) if (call.process === process) this.calls.delete(call);
    for (const hold of this.holds) if (hold.process === process) this.holds.delete(hold);
    this.emit('death', process);
  }
}
