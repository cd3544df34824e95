import type { Connection } from './connection.js';
import type { Operation, Reply } from './script.js';

/** One operation on its way to Redis. */
export class Call {
  readonly reply: Promise<Reply>;
  resolve!: (reply: Reply) => void;
  reject!: (error: Error) => void;
  /** A copy of it went unanswered, and so may have run or may yet. */
  inDoubt = false;
  /** The connection that answered. */
  connection: Connection | undefined;
  failures = 0;
  firstFailureAt = 0;
  /** Its batch was refused as a whole, so it goes alone. */
  alone = false;
  /** It is sent again for as long as `outageTimeout`. */
  persists: boolean;

  constructor(
    readonly operation: Operation,
    readonly lockName: string,
    readonly keys: readonly string[],
    readonly args: readonly (string | number)[],
  ) {
    // The caller could not safely repeat a `once` operation, since a new call would count again.
    this.persists = operation.once === true;
    this.reply = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }
}
