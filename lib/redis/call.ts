import { now } from '../core/base/clock.js';
import type { Linked } from '../core/base/linked-list.js';
import type { Connection } from './connection.js';
import type { Confirmation } from './replicas.js';
import type { Operation, Reply } from './script.js';

/** Most urgent first: a late renewal loses a lock, a late release holds up others, and a late acquire only waits. */
export type Priority = 'renewal' | 'ordinary' | 'acquire';

/**
 * For how long a call is sent again after failures that may pass: just once as a grant is, within `responseTimeout`,
 * within `outageTimeout`, or until it is answered.
 */
type Persistence = 'none' | 'brief' | 'outage' | 'lasting';

/** The bytes set aside for a result of unknown size. A larger one is asked for again, with the room that it needs. */
const USUAL_RESULT = 8 * 1024;

/** One operation on its way to Redis. */
export class Call implements Linked<Call> {
  readonly reply: Promise<Reply>;
  readonly priority: Priority;
  resolve!: (reply: Reply) => void;
  reject!: (error: Error) => void;
  persistence: Persistence;
  /** When its earliest copy that may have run left this process. */
  sentAt: number | undefined;
  /** A copy of it went unanswered, and so may have run or may yet. */
  inDoubt = false;
  /** The connection that its latest copy went on. */
  connection: Connection | undefined;
  /** The replica check that followed its latest copy. */
  confirmation: Promise<Confirmation> | undefined;
  /** How long a silence ends its connection, if that is sooner than `responseTimeout`. */
  patience: number | undefined;
  /** An answer that takes longer than this shows that too much is in flight. */
  lateAfter = Infinity;
  /** Once it is withdrawn: the reply that stands in for any further copy. */
  standIn: Reply | undefined;
  failures = 0;
  firstFailureAt = 0;
  /** It shares no batch, since its batch failed as a whole. */
  alone = false;
  /** The size of the result that it carries, or the most that it may return. 0 for a call that has no result. */
  bytes = 0;
  ahead: Call | undefined;
  behind: Call | undefined;

  constructor(
    readonly operation: Operation,
    readonly lockName: string,
    readonly keys: readonly string[],
    readonly args: readonly (string | number)[],
    /** Of its first key on a cluster, and otherwise 0. */
    readonly slot: number,
  ) {
    this.priority =
      operation.grants && !operation.isUrgent ? 'acquire' : operation.name === 'renew' ? 'renewal' : 'ordinary';
    // The caller could not safely repeat a `once` operation, since a new call would count again.
    this.persistence = operation.once ? 'outage' : 'brief';
    if (operation.returnsResult) this.expectResultOf(0);
    else if (operation.carriesResult) for (const arg of args) this.bytes += Buffer.byteLength(String(arg));
    this.reply = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  /** Not while it is in flight, since its lane has counted its bytes. */
  expectResultOf(size: number): void {
    this.bytes = size + USUAL_RESULT;
  }

  noteFailure(): void {
    if (this.failures++ === 0) this.firstFailureAt = now();
  }

  /** Has it sent again on a new connection if its own is silent for `patience`. */
  expectAnswerWithin(patience: number): void {
    this.patience = patience;
    this.connection?.expectAnswerWithin(patience);
  }

  /** No further copy is sent. Unless one that has left is answered, the caller gets `standIn`. */
  withdraw(standIn: Reply): void {
    this.standIn = standIn;
  }
}
