import { Redis, type RedisOptions } from 'ioredis';
import { dial, hangUp, ONE_SOCKET } from './dial.js';
import { Failure } from './failures.js';

/** Finds the master for a key. */
export interface Topology {
  readonly isCluster: boolean;
  /** A name for the slot's master. `undefined` until `refresh` has found one. */
  masterOf(slot: number): string | undefined;
  /** A new connection to that master. */
  connect(master: string, signal: AbortSignal): Promise<Redis>;
  /** Looks again for where the masters are. */
  refresh(): Promise<void>;
  close(): void;
}

function oneMaster(connect: (signal: AbortSignal) => Promise<Redis>): Topology {
  return {
    isCluster: false,
    masterOf: () => 'master',
    connect: (_, signal) => connect(signal),
    // Each new connection looks for itself.
    refresh: () => Promise.resolve(),
    close: () => undefined,
  };
}

/** A fixed address, or whichever one the sentinels in `options` give. */
export function direct(options: RedisOptions, timeout: number): Topology {
  const sentinels = options.sentinels?.slice();
  return oneMaster(async (signal) => {
    const viaSentinels = sentinels && {
      sentinels: sentinels.slice(),
      failoverDetector: true,
      sentinelCommandTimeout: options.sentinelCommandTimeout ?? timeout,
    };
    // A sentinel that hangs must not be the first one asked every time.
    sentinels?.push(...sentinels.splice(0, 1));
    return (await dial(new Redis({ ...options, ...viaSentinels, ...ONE_SOCKET }), timeout, signal)).redis;
  });
}

/** Whichever of `nodes` says that it is the master. */
export function replicated(nodes: readonly RedisOptions[], timeout: number): Topology {
  return oneMaster(async (signal) => {
    const dials = nodes.map((node) =>
      dial(new Redis({ ...node, ...ONE_SOCKET, connectTimeout: timeout }), timeout, signal),
    );
    const results = await Promise.allSettled(dials);
    const masters = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    if (masters.length === 1) return masters[0].redis;

    for (const { redis } of masters) hangUp(redis);
    if (masters.some(({ replication }) => !replication))
      throw new Failure('refused', 'finding the master needs ROLE or INFO');
    // Clients that each picked one would each be granted the same lock.
    if (masters.length > 1) throw new Failure('unreachable', `${masters.length} nodes say that they are the master`);
    const failures = results.map((result) => Failure.of((result as PromiseRejectedResult).reason, 'unreachable'));
    const reasons = failures.map(({ message }) => message).join('; ');
    throw (
      failures.find(({ kind }) => kind === 'refused') ?? new Failure('unreachable', `no node is a master (${reasons})`)
    );
  });
}
