import type { Clock } from '../base/clock.js';
import { type LogOutput, SummarisingLog } from '../base/log.js';
import { WaitGroup } from '../base/wait-group.js';
import type { Claim } from '../contract/claim.js';
import { closedError } from '../contract/errors.js';
import type { LockRequest } from '../contract/request.js';
import type { CoreSettings } from '../contract/settings.js';
import type { Lease, LeaseHost } from '../leasing/lease.js';
import { LeaseIndex } from '../leasing/lease-index.js';
import { Watchdog } from '../leasing/watchdog.js';
import { POLL_INTERVAL } from '../waiting/machine.js';
import { QueueTable } from '../waiting/queue-table.js';
import type { QueuedWaiter, Waitable } from '../waiting/queued-waiter.js';
import type { QueueHost, QueueView } from '../waiting/wait-queue.js';
import { WaiterCounts } from '../waiting/waiter-counts.js';

/** A caller that has not got its answer yet. */
export interface Wait {
  readonly ref: Pick<Waitable<Claim>, 'name' | 'kind' | 'namespace' | 'weight'>;
  readonly request: LockRequest;
  /** For a re-entry that waits for its siblings, their queue. */
  readonly within?: object;
}

export interface Enqueueable {
  /** Called once a call for it is in a queue, and has not been refused on the spot. */
  readonly onEnqueued?: () => void;
}

/** Somewhere that callers wait. */
export interface WaitingPlace {
  /** A quick way to tell that `all` would give nothing. */
  readonly hasWaiters?: boolean;
  all(): Iterable<Wait>;
}

/** A client's local state, for tests. */
interface LocalState {
  readonly queues: readonly QueueView[];
  /** The name of each lock that is held. */
  readonly leases: readonly string[];
  readonly hasTimer: boolean;
  readonly isDraining: boolean;
}

/** One client's local state: its wait queues, its leases and its shutdown. */
export class Coordinator implements QueueHost, LeaseHost {
  readonly watchdog: Watchdog<Lease>;
  readonly leases = new LeaseIndex(() => this.watchdog.all());
  readonly waiterCounts: WaiterCounts;
  readonly log: SummarisingLog;
  /** Running bodies. `drain` starts a new group, so as not to wait for those that begin later. */
  bodies = new WaitGroup();
  /** Live leases, attempts in flight and clean-ups. If a clean-up fails, what it would have removed expires. */
  readonly work = new WaitGroup();
  /** Called as shutdown begins, to end what would otherwise never finish. */
  readonly onShutdown = new Set<() => void>();
  /** Its app or client has begun to close. Locks are still granted, but nothing that has no end should begin. */
  isClosing = false;
  /** Tests raise it, to leave messages as the only thing that wakes a waiter. */
  pollInterval = POLL_INTERVAL;
  /** Where callers wait other than in its queues. */
  readonly waitSources = new Set<WaitingPlace>();
  private readonly queues = new QueueTable(this);
  private state: 'open' | 'draining' | 'closed' = 'open';
  private shutdownTimeLeft: number;

  constructor(
    readonly settings: CoreSettings,
    log: LogOutput,
    readonly clock: Clock,
    /** Names the Redis, database and key prefix, in the same way in every process. */
    readonly keyspace: string,
    /** The module's `name`. */
    readonly connection: string | undefined,
  ) {
    this.log = new SummarisingLog(log);
    this.waiterCounts = new WaiterCounts(settings.maxWaiters);
    this.watchdog = new Watchdog(clock);
    this.shutdownTimeLeft = settings.shutdownTimeout;
  }

  get closed(): boolean {
    return this.state === 'closed';
  }

  /** Puts the caller in this client's queue for `ref`. */
  enqueue<C extends Claim>(ref: Waitable<C> & Enqueueable, request: LockRequest): QueuedWaiter<C> {
    request.options.signal?.throwIfAborted();
    if (this.closed) throw closedError(ref.name);
    const waiter = this.queues.for(ref).join(ref, request);
    if (!waiter.settled) ref.onEnqueued?.();
    return waiter;
  }

  leasesOn(name: string): Lease[] {
    return [...(this.leases.on(name) ?? [])];
  }

  /** Its queues and `waitSources`. Most queues have a holder and nobody waiting. */
  waitingPlaces(): WaitingPlace[] {
    return [...this.queues.all(), ...this.waitSources];
  }

  view(): LocalState {
    return {
      queues: this.queues.all().map((queue) => queue.view()),
      leases: this.watchdog.all().map(({ ref }) => ref.name),
      hasTimer: this.watchdog.hasTimer,
      isDraining: this.state === 'draining',
    };
  }

  /** Waits for the bodies that are running, and goes on granting locks meanwhile. */
  async drain(): Promise<void> {
    this.isClosing = true;
    if (this.state === 'open') this.state = 'draining';
    for (const stop of this.onShutdown) stop();
    const running = this.bodies;
    this.bodies = new WaitGroup();
    await this.spendShutdownTimeOn(running);
  }

  /** Waits for `work`. All the steps of a shutdown share one `shutdownTimeout`. */
  async spendShutdownTimeOn(work: WaitGroup): Promise<void> {
    const { clock } = this;
    const deadline = clock.now() + this.shutdownTimeLeft;
    await work.idle(deadline, clock);
    this.shutdownTimeLeft = Math.max(deadline - clock.now(), 0);
  }

  /**
   * Holds that outlast the wait are told so and left to expire, since their bodies may still be running.
   * Resolves to when the time for shutting down is over.
   */
  async close(): Promise<number> {
    this.isClosing = true;
    this.state = 'closed';
    for (const stop of this.onShutdown) stop();
    for (const queue of this.queues.all()) queue.rejectAll(closedError);
    const deadline = this.clock.now() + this.shutdownTimeLeft;
    await this.work.idle(deadline, this.clock);
    for (const lease of this.watchdog.all()) {
      lease.lose(
        'the client shut down while it was held. Finish sooner, or raise shutdownTimeout',
        closedError(lease.ref.name),
      );
    }
    this.log.flush();
    return deadline;
  }
}
