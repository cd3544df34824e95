import { setImmediate } from 'node:timers';
import { runBlank } from '../core/base/blank-context.js';
import { now } from '../core/base/clock.js';
import { Backlog } from './backlog.js';
import { type Batch, encode, intoBatches, scriptOf } from './batch.js';
import type { Call, Priority } from './call.js';
import type { Connection } from './connection.js';
import { Failure } from './failures.js';
import type { Pool } from './pool.js';
import type { ReplicaChecks } from './replicas.js';
import type { Publishing, Reply } from './script.js';

/** With no more calls in flight than this, one that goes alone takes a result of any size in one round trip. */
const FEW_CALLS = 4;

/** Who hears how a lane's calls ended. */
export interface Outcomes {
  answered(batch: Batch, master: string, replies: readonly Reply[]): void;
  /** The script call failed as a whole. */
  failed(batch: Batch, master: string, failure: Failure): void;
  /** These never left, for want of a connection. */
  unsent(calls: readonly Call[], master: string, failure: Failure): void;
}

/**
 * The calls for one connection to one master. A call that finds it open and quiet leaves at once. Others gather until
 * the end of the event loop's pass, and leave in batches.
 */
export class Lane {
  /**
   * Each priority has room of its own, so none can starve another. Acquires have least, because their leases run
   * while they are in flight, and each of them leads to a release.
   */
  private readonly backlogs: Record<Priority, Backlog> = {
    renewal: new Backlog(4096),
    ordinary: new Backlog(2048),
    acquire: new Backlog(1024),
  };
  private readonly inOrder = Object.values(this.backlogs);
  private queued = 0;
  private inFlight = 0;
  private isFlushDue = false;
  /** Calls are coming in waves. The first of each would cost a write and a replica check of its own, if it left at once. */
  private wasCrowded = false;

  constructor(
    private readonly pool: Pool,
    private readonly master: string,
    private readonly publishing: Publishing,
    private readonly outcomes: Outcomes,
    /** Given if replicas must confirm what this lane writes. */
    private readonly replicaChecks?: ReplicaChecks,
  ) {}

  submit(call: Call): void {
    const backlog = this.backlogs[call.priority];
    const isQuiet = this.inFlight === 0 && this.queued === 0 && !this.wasCrowded;
    // Connecting is timed and takes many passes of the event loop, so it must not begin in one that may be long.
    if (isQuiet && this.pool.current(this.master)?.isOpen) {
      backlog.takeRoom(call);
      this.dispatch([call]);
      return;
    }
    backlog.calls.push(call);
    this.queued++;
    this.flushSoon();
  }

  /** Takes out every call that has not left. */
  drain(): Call[] {
    const calls: Call[] = [];
    for (const backlog of this.inOrder) backlog.takeAll(calls);
    this.queued = 0;
    return calls;
  }

  private flushSoon(): void {
    if (this.isFlushDue || this.queued === 0) return;
    this.isFlushDue = true;
    runBlank(() => setImmediate(this.flush));
  }

  private readonly flush = (): void => {
    this.isFlushDue = false;
    const calls: Call[] = [];
    for (const backlog of this.inOrder) backlog.takeNext(calls);
    this.queued -= calls.length;
    this.wasCrowded = calls.length > 1;
    if (calls.length > 0) this.dispatch(calls);
  };

  private dispatch(calls: readonly Call[]): void {
    this.inFlight += calls.length;
    const connection = this.pool.to(this.master);
    if (connection.isOpen) {
      this.write(connection, calls);
      return;
    }
    connection.whenOpen().then(
      () => this.write(connection, calls),
      (failure: Failure) => {
        this.makeRoom(calls);
        // Those behind would only meet the same failure, one roomful after another.
        this.outcomes.unsent(calls.concat(this.drain()), this.master, failure);
      },
    );
  }

  private write(connection: Connection, calls: readonly Call[]): void {
    const { scriptReach } = connection.capabilities;
    const wanted = calls.some(isWithdrawn) ? this.dropWithdrawn(calls) : calls;
    if (wanted.length === 0) return;
    const batches = intoBatches(wanted, scriptReach);
    // Small requests share one socket write. Full batches do not, so that Redis runs one while the next is encoded.
    const isOneWrite = this.replicaChecks !== undefined || (batches.length > 1 && scriptReach !== 'any');
    const sentAt = now();
    if (isOneWrite) connection.cork();
    for (const batch of batches) this.run(connection, batch);
    const confirmation = this.replicaChecks?.follow(connection);
    if (isOneWrite) connection.uncork();
    for (const call of wanted) {
      if (!call.inDoubt) call.sentAt = sentAt;
      call.connection = connection;
      call.confirmation = confirmation;
      if (call.patience !== undefined) connection.expectAnswerWithin(call.patience);
    }
  }

  private run(connection: Connection, batch: Batch): void {
    const { operation, keys, bytes } = batch[0];
    const { command } = operation;
    const { capabilities } = connection;
    if (!command || batch.length > 1 || this.inFlight > FEW_CALLS || capabilities.refusedCommands.has(command.name)) {
      this.runScript(connection, batch);
      if (operation.carriesResult) connection.allowForSending(bytes);
      return;
    }
    connection.command(
      command.name,
      [keys[0], ...command.args],
      (reply) => this.onReply(batch, reply),
      (failure) => {
        if (!connection.isOpen) return this.onFailure(batch, failure);
        // The script also works on an older server, and on one that refuses writes.
        if (failure.kind === 'refused' || failure.kind === 'unknown') capabilities.refusedCommands.add(command.name);
        this.runScript(connection, batch);
      },
    );
  }

  private runScript(connection: Connection, batch: Batch): void {
    const { sha, source } = scriptOf(batch);
    const isCached = connection.scripts.has(sha);
    if (!isCached) connection.scripts.add(sha);
    connection.command(
      isCached ? 'evalsha' : 'eval',
      encode(
        batch,
        isCached ? sha : source,
        this.publishing,
        connection.capabilities.declaring,
        this.inFlight <= FEW_CALLS,
      ),
      (reply) => this.onReply(batch, reply),
      (failure) => {
        if (!isCached || failure.kind === 'noscript') connection.scripts.delete(sha);
        this.onFailure(batch, failure);
      },
    );
  }

  private onReply(batch: Batch, reply: unknown): void {
    const time = now();
    for (const { priority, sentAt = time, lateAfter } of batch) this.backlogs[priority].adapt(time - sentAt, lateAfter);
    this.makeRoom(batch);
    this.outcomes.answered(batch, this.master, (batch.length === 1 ? [reply] : reply) as Reply[]);
  }

  private onFailure(batch: Batch, failure: Failure): void {
    this.makeRoom(batch);
    const behind = failure.kind === 'silent' ? this.drain() : [];
    this.outcomes.failed(batch, this.master, failure);
    if (behind.length > 0) this.outcomes.unsent(behind, this.master, new Failure('slow', failure.message));
  }

  private dropWithdrawn(calls: readonly Call[]): Call[] {
    const withdrawn = calls.filter(isWithdrawn);
    for (const call of withdrawn) call.resolve(call.standIn as Reply);
    this.makeRoom(withdrawn);
    return calls.filter((call) => !isWithdrawn(call));
  }

  private makeRoom(calls: readonly Call[]): void {
    for (const call of calls) this.backlogs[call.priority].giveRoom(call);
    this.inFlight -= calls.length;
    this.flushSoon();
  }
}

const isWithdrawn = (call: Call): boolean => call.standIn !== undefined;
