import { quote } from '../base/text.js';

/** The `code` of each of the library's errors. */
export type RedissonErrorCode =
  | 'LOCK_BUSY'
  | 'LOCK_LOST'
  | 'LOCK_NOT_HELD'
  | 'LOCK_CONFLICT'
  | 'REDIS_UNAVAILABLE'
  | 'CLIENT_CLOSED'
  | 'INVALID_CONFIG';

interface ErrorContext {
  lockName?: string;
  cause?: unknown;
}

/** The base of all the library's errors. */
export abstract class RedissonError extends Error {
  /** Tells the errors apart where `instanceof` cannot, as with two copies of the package. */
  abstract readonly code: RedissonErrorCode;
  /** The name that the call was for, if it was for one. */
  readonly lockName: string | undefined;

  constructor(message: string, { lockName, cause }: ErrorContext = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.lockName = lockName;
  }
}

/** Somebody else had the lock for the whole of `waitTime`. */
export class LockBusyError extends RedissonError {
  override readonly name = 'LockBusyError';
  readonly code = 'LOCK_BUSY';
}

/** The lock ended while it was in use, so somebody else may have had it too. */
export class LockLostError extends RedissonError {
  override readonly name = 'LockLostError';
  readonly code = 'LOCK_LOST';
  /** Whether the body ran to its end. Its work was not undone. */
  readonly completed: boolean;
  /** What the body returned, if it completed. */
  readonly result: unknown;

  constructor(message: string, context: ErrorContext & { completed?: boolean; result?: unknown } = {}) {
    super(message, context);
    this.completed = context.completed ?? false;
    this.result = context.result;
    // Loggers print an error's enumerable properties, and a result may be large or private.
    Object.defineProperty(this, 'result', { enumerable: false });
  }
}

/** The caller has no such hold to release or use. */
export class LockNotHeldError extends RedissonError {
  override readonly name = 'LockNotHeldError';
  readonly code = 'LOCK_NOT_HELD';
}

/** The name is in use as something else, or a reader asked to write. */
export class LockConflictError extends RedissonError {
  override readonly name = 'LockConflictError';
  readonly code = 'LOCK_CONFLICT';
}

/** Redis gave no usable answer, so nothing is known about the lock. */
export class RedisUnavailableError extends RedissonError {
  override readonly name = 'RedisUnavailableError';
  readonly code = 'REDIS_UNAVAILABLE';
}

/** Redis said no (credentials, permissions), and would say so again. */
export class RedisRefusedError extends RedisUnavailableError {}

/** The client has shut down, so it takes no more calls. */
export class ClientClosedError extends RedissonError {
  override readonly name = 'ClientClosedError';
  readonly code = 'CLIENT_CLOSED';
}

/** A bad name, option or configuration. */
export class ConfigError extends RedissonError {
  override readonly name = 'ConfigError';
  readonly code = 'INVALID_CONFIG';
}

export function isOutage(error: unknown): error is RedisUnavailableError {
  return error instanceof RedisUnavailableError && !(error instanceof RedisRefusedError);
}

export function closedError(lockName: string): ClientClosedError {
  return new ClientClosedError(
    `Cannot use ${quote(lockName)}: the Redisson client has shut down. Stop sources of work before closing the app.`,
    { lockName },
  );
}

export function misplacedBodyError(lockName: string): ConfigError {
  return new ConfigError('The function to run comes before the options.', { lockName });
}

/** The problem with a key that may be another library's lock. Another name would then remove exclusion. */
export const EXPIRING_STRING = 'it is a string with an expiry';

/** The name's key holds something else. */
export function conflictError(problem: string, context: ErrorContext): LockConflictError {
  const advice = problem.startsWith(EXPIRING_STRING)
    ? 'If another lock library wrote it, set waitForStringLocks and take a plain, fair or fenced lock. If it is your own data, pick another name'
    : 'Pick another name, or set a keyPrefix';
  return new LockConflictError(`Cannot use ${quote(context.lockName ?? '')}: ${problem}. ${advice}.`, context);
}
