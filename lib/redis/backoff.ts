import { runBlank } from '../core/base/blank-context.js';
import { Alarm, type Clock, now, systemClock } from '../core/base/clock.js';
import type { Call } from './call.js';
import type { Operation, Reply } from './script.js';
import type { Topology } from './topology.js';

const SHORTEST_DELAY = 40;
const LONGEST_DELAY = 500;
/** After this long with no failure, the next one starts again from the shortest delay. */
const CALM = 2 * LONGEST_DELAY;

/** Its timers do not keep the process alive. */
const backgroundClock: Clock = {
  ...systemClock,
  setTimeout: (callback, ms, argument) => systemClock.setTimeout(callback, ms, argument).unref(),
};

/** What a sleeper was trying: a wait for a lock, a subscription, or one operation. */
type Kind = 'wait' | 'subscription' | Operation;

interface Sleeper {
  readonly kind: Kind;
  readonly slot: number;
  readonly retry: () => void;
  /** Of what a wait is for. */
  readonly name?: string;
}

/**
 * Paces everything that waits for one master to recover. After each delay one sleeper of each kind is woken to try
 * it, and the rest of a kind are woken when that kind succeeds. So an outage costs the same however many wait, also
 * while other requests succeed, as reads do on a full Redis.
 */
class Backoff {
  private readonly sleepers = new Map<Kind, Set<Sleeper>>();
  /** Who was last woken to try, for kinds with more asleep. One success after each delay wakes those. */
  private readonly probes = new Map<Kind, Sleeper>();
  private readonly alarm: Alarm;
  private troubleSince = 0;
  private lastFailureAt = -Infinity;
  private retryAt = 0;

  constructor(clock: Clock) {
    this.alarm = new Alarm(() => this.probe(), clock);
  }

  /** Notes a failure. Returns when the master is next worth trying. */
  failed(): number {
    const time = now();
    if (time - this.lastFailureAt > CALM) this.troubleSince = time;
    this.lastFailureAt = time;
    return this.nextTry(time);
  }

  succeeded(kind: Kind): void {
    if (this.probes.delete(kind)) this.wakeAll((sleeper) => sleeper.kind === kind);
  }

  answered({ operation, lockName }: Call, reply: Reply): void {
    if (this.probes.size === 0) return;
    this.succeeded(operation);
    // A full Redis still says that a lock is busy, so that counts only from the wait that was sent to find out.
    const isGrant = operation.grants && !Array.isArray(reply);
    if (isGrant || this.probes.get('wait')?.name === lockName) this.succeeded('wait');
  }

  /** Notes a failure, and calls `retry` once when it is worth trying again. Returns a way to cancel. */
  sleep(sleeper: Sleeper): () => void {
    const { kind } = sleeper;
    this.sleepers.set(kind, (this.sleepers.get(kind) ?? new Set<Sleeper>()).add(sleeper));
    this.alarm.ringBy(this.failed());
    return () => void this.remove(sleeper);
  }

  wakeAll(isChosen: (sleeper: Sleeper) => boolean): void {
    this.wake([...this.sleepers.values()].flatMap((ofKind) => [...ofKind].filter(isChosen)));
  }

  private probe(): void {
    this.alarm.ringBy(this.nextTry(now()));
    for (const [kind, [first]] of this.sleepers) this.probes.set(kind, first);
    this.wake([...this.probes.values()]);
  }

  private wake(sleepers: readonly Sleeper[]): void {
    // Not in the context of the call whose answer woke them.
    runBlank(() => sleepers.forEach((sleeper) => this.remove(sleeper) && sleeper.retry()));
  }

  private remove(sleeper: Sleeper): boolean {
    const ofKind = this.sleepers.get(sleeper.kind);
    if (!ofKind?.delete(sleeper)) return false;
    if (ofKind.size === 0) {
      this.sleepers.delete(sleeper.kind);
      this.probes.delete(sleeper.kind);
    }
    if (this.sleepers.size === 0) this.alarm.cancel();
    return true;
  }

  /** The delay grows with the age of the trouble. Jitter keeps a fleet from coming back in step. */
  private nextTry(time: number): number {
    if (time < this.retryAt) return this.retryAt;
    const delay = Math.min(Math.max((time - this.troubleSince) / 2, SHORTEST_DELAY), LONGEST_DELAY);
    return (this.retryAt = time + delay * (0.75 + Math.random() / 2));
  }
}

/** A client's back-offs: one for each master, and one for slots whose master is not known. */
export class Backoffs {
  private readonly byMaster = new Map<string | undefined, Backoff>();

  constructor(
    private readonly topology: Topology,
    private readonly unref = false,
  ) {}

  of(master: string | undefined): Backoff {
    let backoff = this.byMaster.get(master);
    if (!backoff) this.byMaster.set(master, (backoff = new Backoff(this.unref ? backgroundClock : systemClock)));
    return backoff;
  }

  /** Calls `retry` once, when the slot's master is worth asking again. Returns a way to cancel. */
  whenReachable(sleeper: Sleeper): () => void {
    return this.of(this.topology.masterOf(sleeper.slot)).sleep(sleeper);
  }

  /** Wakes those whose slot has another master. */
  realign(): void {
    for (const [master, backoff] of this.byMaster)
      backoff.wakeAll(({ slot }) => this.topology.masterOf(slot) !== master);
  }
}
