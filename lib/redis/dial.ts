import type { Redis, RedisOptions } from 'ioredis';
import { Failure } from './failures.js';
import { type Replication, replicationOf } from './server.js';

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
} as RedisOptions;

export interface Dialled {
  readonly redis: Redis;
  /** Unknown where the server allows neither `ROLE` nor `INFO`. */
  readonly replication: Replication | undefined;
}

export function hangUp(redis: Redis): void {
  redis.disconnect();
  (redis.stream as Redis['stream'] | undefined)?.destroy();
}

/** Connects, and fails unless the server answers, takes the credentials and the database, and is not a replica. */
export async function dial(redis: Redis, timeout: number, signal: AbortSignal): Promise<Dialled> {
  let timer: NodeJS.Timeout | undefined;
  let giveUp!: () => void;
  // ioredis reports a failed AUTH or SELECT only as an event, and after the latter carries on in database 0.
  const failed = new Promise<never>((_, reject) => {
    giveUp = () => reject(new Failure('unreachable', `no answer within ${timeout} ms of connecting`));
    redis.on('error', reject);
    redis.once('connect', () => (timer = setTimeout(giveUp, timeout)));
  });
  const greet = async () => {
    await redis.connect();
    return replicationOf(redis);
  };
  signal.addEventListener('abort', giveUp);
  try {
    const replication = await Promise.race([failed, greet()]);
    if (replication?.isMaster === false) throw new Failure('misrouted', 'READONLY it is a replica');
    return { redis, replication };
  } catch (error) {
    hangUp(redis);
    throw Failure.of(error, 'unreachable');
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', giveUp);
  }
}
