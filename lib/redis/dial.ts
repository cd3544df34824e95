import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { Redis, type RedisOptions } from 'ioredis';
import type { Log } from '../core/base/log.js';
import { messageOf } from '../core/base/text.js';
import { Capabilities, learnCapabilities, type Needs } from './capabilities.js';
import { SocketConnector } from './connector.js';
import { authenticate, type CredentialsProvider, RotatingCredentials } from './credentials.js';
import { Failure, SentinelFailure } from './failures.js';
import { ask, replicationOf } from './server.js';
import { namedTls } from './tls.js';
import { unref } from './unref.js';

/**
 * One ioredis object is one socket, which sends each command once. Reconnecting and resending are done above it,
 * where it is known which requests may have run.
 */
export const ONE_SOCKET = {
  lazyConnect: true,
  retryStrategy: null,
  reconnectOnError: null,
  sentinelRetryStrategy: () => null,
  enableOfflineQueue: true,
  enableReadyCheck: false,
  enableAutoPipelining: false,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  stringNumbers: false,
  readOnly: false,
  role: 'master',
  protocol: 2,
  replyMapping: 'legacy',
  maintNotifications: 'disabled',
  // Some proxies hang up on CLIENT SETINFO, before it can be told what they are.
  disableClientInfo: true,
} as RedisOptions;

/** A connection for messages runs no scripts, so less is asked of its server. */
export type Purpose = 'scripts' | 'messages';

export interface Dialled {
  readonly redis: Redis;
  readonly capabilities: Capabilities;
}

export interface DialSettings extends Needs {
  readonly responseTimeout: number;
  readonly credentials: CredentialsProvider | undefined;
  /** Idle connections do not keep the process alive. */
  readonly unref?: boolean;
}

export function hangUp(redis: Redis): void {
  redis.disconnect();
  (redis.stream as Redis['stream'] | undefined)?.destroy();
}

/** The server answered `PING`, and closed the connection at the questions that followed. */
class HungUp extends Failure {}

/** A network that cuts connections at random can pass one trial, but hardly so many in a row. */
const HANG_UP_TRIALS = 5;

const HANGS_UP =
  'it hangs up on commands that it does not know, as twemproxy does. ' +
  'Such a proxy can send a held lock to another server, so connect to Redis itself';

/** Opens one client's connections. */
export class Dialler {
  readonly timeout: number;
  /** Absent when the credentials are fixed. */
  readonly credentials: RotatingCredentials | undefined;
  /** A server that has answered the greeting's commands does not hang up because of them. */
  private hasGreeted = false;

  constructor(
    readonly settings: DialSettings,
    log: Log,
  ) {
    this.timeout = settings.responseTimeout;
    this.credentials = settings.credentials && new RotatingCredentials(settings.credentials, this.timeout, log);
  }

  /** Fails unless the server answers, takes the credentials and the database, and is fit to hold locks. */
  dial(options: RedisOptions, purpose: Purpose, signal: AbortSignal): Promise<Dialled> {
    const { credentials } = this;
    if (!credentials) return this.connect(options, purpose, signal);
    return credentials.use(async (given) => {
      const { username, password } = given;
      const dialled = await this.connect({ ...options, username, password }, purpose, signal);
      const { redis } = dialled;
      credentials.haveWorked = true;
      // A subscribed connection takes no AUTH. Its owner opens another when it closes.
      credentials.keepFresh(redis, given, (next) =>
        purpose === 'scripts' ? authenticate(redis, next) : hangUp(redis),
      );
      return dialled;
    });
  }

  /** Puts questions to a server on a connection of their own. */
  consult<T>(options: RedisOptions, signal: AbortSignal, talk: (redis: Redis) => Promise<T>): Promise<T> {
    return this.open(options, signal, (redis) => talk(redis).finally(() => hangUp(redis)));
  }

  close(): void {
    this.credentials?.close();
  }

  private async connect(options: RedisOptions, purpose: Purpose, signal: AbortSignal): Promise<Dialled> {
    for (let hangUps = 1; ; hangUps++) {
      try {
        const dialled = await this.open(options, signal, (redis) => this.greet(redis, purpose));
        this.hasGreeted = true;
        return dialled;
      } catch (error) {
        if (!(error instanceof HungUp) || this.hasGreeted) throw error;
        // One hang-up may be a server that went down at that moment.
        if (hangUps === 1) continue;
        for (let i = 0; i < HANG_UP_TRIALS; i++) {
          if (!(await this.consult(options, signal, hangsUpOnUnknownCommand).catch(() => false))) throw error;
        }
        throw new Failure('refused', HANGS_UP);
      }
    }
  }

  private async greet(redis: Redis, purpose: Purpose): Promise<Dialled> {
    const capabilities =
      purpose === 'scripts'
        ? await learnCapabilities(redis, this.settings)
        : Object.assign(new Capabilities(), { replication: await replicationOf(redis) });
    if (capabilities.replication?.isMaster === false) throw new Failure('misrouted', 'READONLY it is a replica');
    return { redis, capabilities };
  }

  /** Opens a socket, and runs `talk` once the server has answered. The socket stays open unless that fails. */
  private async open<T>(options: RedisOptions, signal: AbortSignal, talk: (redis: Redis) => Promise<T>): Promise<T> {
    if (signal.aborted) throw new Failure('unreachable', 'the connection is no longer wanted');
    const socket = options.sentinels ? {} : { tls: namedTls(options), Connector: options.Connector ?? SocketConnector };
    const redis = new Redis({ ...options, ...socket, ...ONE_SOCKET });
    const trouble = watchForTrouble(redis, this.timeout, signal);
    let pong: string | Failure | undefined;
    if (this.settings.unref) unref(redis);
    const begin = async () => {
      // PING waits for the connection and fails with it. Unlike connect(), it also settles under fake timers.
      redis.connect().catch(() => undefined);
      pong = await ask(redis.ping().catch(unlessDiskIsFailing));
      return talk(redis);
    };
    try {
      return await Promise.race([trouble.failed, begin()]);
    } catch (error) {
      hangUp(redis);
      const failure = trouble.explain(error);
      if (failure.kind !== 'dropped') throw failure.beforeSending();
      // A server in protected mode says why before it closes.
      if (typeof pong === 'string') throw new HungUp('unreachable', failure.message);
      throw new Failure('unreachable', (pong ?? failure).message);
    } finally {
      trouble.stop();
    }
  }
}

/** Tells such a proxy from a network that cuts connections: it runs a script, and only then hangs up. */
async function hangsUpOnUnknownCommand(redis: Redis): Promise<boolean> {
  await redis.eval('return 1', 1, 'redisson_probe');
  const failure = await redis.call('redisson_probe').catch((error: unknown) => Failure.of(error, 'dropped'));
  return failure instanceof Failure && failure.kind === 'dropped';
}

/** A Redis that cannot save refuses `PING` along with writes, but can still be read. */
function unlessDiskIsFailing(error: Error): string {
  if (error.message.startsWith('MISCONF')) return error.message;
  throw error;
}

/** ioredis reports a failed `AUTH` or `SELECT` only as an event, and after the latter carries on in database 0. */
function watchForTrouble(redis: Redis, timeout: number, signal: AbortSignal) {
  let timer: NodeJS.Timeout | undefined;
  let giveUp!: () => void;
  let replies = 0;
  const noteReply = () => {
    replies++;
    timer?.refresh();
  };
  // After a blocked event loop the answer may be waiting unread, so let I/O run before judging.
  const judge = () => setImmediate((before) => replies === before && giveUp(), replies);
  const failed = new Promise<never>((_, reject) => {
    giveUp = () => reject(new Failure('unreachable', `no answer within ${timeout} ms of connecting`));
    redis.on('error', reject);
  });
  const onConnect = () => {
    timer = setTimeout(judge, timeout);
    redis.stream.on('data', noteReply);
  };
  const sentinelErrors: string[] = [];
  redis.once('connect', onConnect).on('sentinelError', ({ message }: Error) => sentinelErrors.push(message));
  signal.addEventListener('abort', giveUp);
  return {
    failed,
    explain: (error: unknown): Failure =>
      messageOf(error).startsWith('All sentinels') && sentinelErrors.length > 0
        ? new SentinelFailure(sentinelErrors)
        : Failure.of(error, 'dropped'),
    stop(): void {
      clearTimeout(timer);
      redis.off('connect', onConnect);
      (redis.stream as Redis['stream'] | undefined)?.off('data', noteReply);
      signal.removeEventListener('abort', giveUp);
    },
  };
}
