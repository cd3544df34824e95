import { messageOf, printable } from '../core/base/text.js';
import {
  ConfigError,
  conflictError,
  RedisRefusedError,
  type RedissonError,
  RedisUnavailableError,
} from '../core/contract/errors.js';

/** What went wrong with a request, as far as it decides what to do next. */
type FailureKind =
  | 'unreachable' // never sent
  | 'slow' // never sent, after waiting the whole timeout for a connection
  | 'dropped' // sent, and the connection closed: it may have run
  | 'silent' // sent, and not answered in time: it may have run, or may yet
  | 'unknown' // answered with an error that may be a proxy's own: it may have run
  | 'raised' // the operation met an error part-way, and would again
  | 'misrouted' // this server is not, or no longer, the master for the key
  | 'migrating' // the key is on its way to another master
  | 'noscript' // the server does not have the script
  | 'crossslot' // not run, because its keys are in several slots
  | 'transient' // the server cannot do it for the moment
  | 'conflict' // the key holds something else
  | 'refused'; // the server would say no again

const CREDENTIALS = /\b(NOAUTH|WRONGPASS)\b|invalid (username|password)|\bAUTH\b.* (failed|without any password)/i;
const ACL = /\bNOPERM\b|ACL failure|user executing the script/;

/** Refusals that are known to be final, and what to do about them. The first match counts. */
const REFUSALS: [RegExp, advice?: string][] = [
  [CREDENTIALS, 'check the credentials'],
  [ACL, "check the user's ACL"],
  [/DB index|SELECT is not allowed/i, 'check the database number'],
  [/cluster support disabled/, 'it is not a cluster, so use address in place of clusterServersConfig'],
  [/unknown command .?auth/i, 'it takes no password, so leave that out'],
  [/(unknown|unsupported) command .?eval|scripting.* disabled/i, 'locks need Lua scripts'],
  [/(unknown|unsupported|invalid|illegal|forbidden|disabled|restricted) (redis |sub)?command/i],
  [/command.* (not (allowed|available|permitted)|disabled|denied|restricted)|not (support|implemented)/i],
  [/^DENIED\b|wrong number of arguments|too many arguments|syntax error|compiling script|bad lua script/i],
  [/max (daily )?requests? (size|limit)|invalid (multi)?bulk length/i],
];

const KINDS: [RegExp, FailureKind][] = [
  [/\bWRONGTYPE\b/, 'conflict'],
  [CREDENTIALS, 'refused'],
  [ACL, 'refused'],
  [/^NOSCRIPT\b/, 'noscript'],
  [/^ASK\b/, 'migrating'],
  [/^MOVED\b|\b(READONLY|MASTERDOWN|UNBLOCKED)\b|WAIT cannot be used with (replica|slave)/, 'misrouted'],
  // A script reached for a key that was being migrated, perhaps after it had written to others.
  [/non local key/, 'dropped'],
  // A proxy lost its own connection to Redis, or has none.
  [/^(ERR )?upstream (failure|protocol error)/, 'dropped'],
  [/^(ERR )?no upstream host/, 'transient'],
  [/\b(LOADING|TRYAGAIN|CLUSTERDOWN|BUSY|NOREPLICAS|OOM|MISCONF)\b|max number of clients/, 'transient'],
  [
    /cross.?(slot|shard)|keys?\b.*((same|single|one|different|multiple) (hash.?)?(slot|shard|node)|hash to)/i,
    'crossslot',
  ],
  ...REFUSALS.map(([pattern]): [RegExp, FailureKind] => [pattern, 'refused']),
];

/** What to do about an outage that may be a mistake in the options. */
const HINTS: [RegExp, string][] = [
  [
    /self.signed certificate|unable to (verify the first|get (local )?issuer) certificate/,
    "pass its CA as redisOptions.tls.ca, or skip the check with sslVerificationMode: 'NONE'",
  ],
  [
    /does not match certificate/,
    "pass its name as redisOptions.tls.servername, or skip that check with sslVerificationMode: 'CA_ONLY'",
  ],
];

/** Carries only a message: ioredis's own errors hold the command's arguments, which for `AUTH` are the password. */
export class Failure extends Error {
  override readonly name = 'RedisError';

  constructor(
    readonly kind: FailureKind,
    message: string,
  ) {
    super(printable(message.replace(/,? with args beginning with.*/s, '')));
  }

  static ofReply(message: string, otherwise: FailureKind = 'unknown'): Failure {
    return new Failure(lookUp(KINDS, message) ?? otherwise, message);
  }

  static ofMissingWait(): Failure {
    return new Failure(
      'refused',
      'it does not allow WAIT, which checkLockSyncedSlaves: true needs. Leave that option out to lock without the check',
    );
  }

  /** `otherwise` is the kind of an error that did not come from the server. */
  static of(error: unknown, otherwise: FailureKind): Failure {
    if (error instanceof Failure) return error;
    const { name, lastNodeError, errors } = error as { name?: string; lastNodeError?: unknown; errors?: unknown[] };
    const inner = lastNodeError ?? errors?.[0];
    if (inner) return Failure.of(inner, otherwise);
    const message = messageOf(error);
    // The Sentinel client passes on a sentinel's reply inside a message of its own.
    return name === 'ReplyError' || /\b(NOAUTH|WRONGPASS|NOPERM)\b/.test(message)
      ? Failure.ofReply(message)
      : new Failure(otherwise, message);
  }

  get isAboutCredentials(): boolean {
    return CREDENTIALS.test(this.message);
  }

  get mayHaveRun(): boolean {
    const { kind } = this;
    return kind === 'dropped' || kind === 'silent' || kind === 'unknown' || kind === 'raised';
  }

  /** The server would answer the same again. */
  get isFinal(): boolean {
    const { kind } = this;
    return kind === 'conflict' || kind === 'refused' || kind === 'crossslot' || kind === 'raised';
  }

  /** For a failure in finding or greeting a server. No caller's request was sent, so none is in doubt. */
  beforeSending(): Failure {
    return this.mayHaveRun ? new Failure('unreachable', this.message) : this;
  }

  toError(address: string, lockName?: string): RedissonError {
    const { kind, message } = this;
    const context = { lockName, cause: this };
    const withAdvice = (advice?: string) => message.replace(/\.$/, '') + (advice ? ` (${advice})` : '');
    if (kind === 'conflict')
      return conflictError(/WRONGTYPE (it .*)/.exec(message)?.[1] ?? 'it is a key of another type', context);
    if (!this.isFinal)
      return new RedisUnavailableError(
        `Redis at ${address} is unavailable: ${withAdvice(lookUp(HINTS, message))}`,
        context,
      );
    const advice =
      kind === 'crossslot'
        ? 'on a Redis with shards, a name needs either no braces or one non-empty {hash tag}'
        : lookUp(REFUSALS, message);
    return new RedisRefusedError(`Redis at ${address} refused: ${withAdvice(advice)}.`, context);
  }
}

function lookUp<T>(table: readonly [RegExp, T?][], message: string): T | undefined {
  return table.find(([pattern]) => pattern.test(message))?.[1];
}

/** One node of a cluster was given as the whole server. It would serve some names, and fail the rest. */
export class ClusterNodeFailure extends Failure {
  constructor() {
    super('refused', 'it is a cluster node');
  }

  override toError(address: string, lockName?: string): RedissonError {
    return new ConfigError(`Redis at ${address} is a cluster node. Use clusterServersConfig.`, { lockName });
  }
}

/** No sentinel named a master. `reasons` are ioredis's, one for each sentinel. */
export class SentinelFailure extends Failure {
  /** Whether any of them wanted other credentials. */
  readonly wasRefused: boolean;

  constructor(reasons: readonly string[]) {
    const refusals = reasons.filter((reason) => CREDENTIALS.test(reason) || reason.includes('NOPERM'));
    const told = reasons.map((reason) =>
      reason
        .replace(/^failed to connect to (sentinel \S+) because/, '$1:')
        .replace(/^connected to (sentinel \S+) successfully.*/, '$1 knows no master of that name'),
    );
    super(refusals.length === reasons.length ? 'refused' : 'unreachable', told.join('; '));
    this.wasRefused = refusals.length > 0;
  }
}
