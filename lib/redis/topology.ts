import type { RedisOptions } from 'ioredis';
import { type Dialled, type Dialler, hangUp, type Purpose } from './dial.js';
import { Failure } from './failures.js';
import { SLOTS, slotOf } from './keys.js';

/** Finds the master for a key. */
export interface Topology {
  readonly isCluster: boolean;
  /** A name for the slot's master. `undefined` until `refresh` has found one. */
  masterOf(slot: number): string | undefined;
  /** A new connection to that master. */
  connect(master: string, purpose: Purpose, signal: AbortSignal): Promise<Dialled>;
  /** Looks again for where the masters are. */
  refresh(): Promise<void>;
  close(): void;
}

/** The first of these numbered keys that belongs on `master`, if any does. */
export function keyOn(master: string, topology: Topology, keyOf: (i: number) => string): string | undefined {
  const tries = slotOf(keyOf(0)) === slotOf(keyOf(1)) ? 1 : 8 * SLOTS;
  for (let i = 0; i < tries; i++) if (topology.masterOf(slotOf(keyOf(i))) === master) return keyOf(i);
  return undefined;
}

export interface Endpoint {
  host: string;
  port: number;
}

/** Where `natMap` puts a server that was announced as `host:port`, if it has a place for it. */
export function mapped(natMap: RedisOptions['natMap'], announced: string): Endpoint | null {
  return (typeof natMap === 'function' ? natMap(announced) : natMap?.[announced]) ?? null;
}

export function oneMaster(
  dialler: Dialler,
  connect: (purpose: Purpose, signal: AbortSignal) => Promise<Dialled>,
): Topology {
  return {
    isCluster: false,
    masterOf: () => 'master',
    connect: (_, purpose, signal) => connect(purpose, signal),
    // Each new connection looks for itself.
    refresh: () => Promise.resolve(),
    close: () => dialler.close(),
  };
}

/** A fixed address. */
export function direct(options: RedisOptions, dialler: Dialler): Topology {
  return oneMaster(dialler, (purpose, signal) => dialler.dial(options, purpose, signal));
}

/** Whichever of `nodes` says that it is the master. */
export function replicated(nodes: readonly RedisOptions[], dialler: Dialler): Topology {
  return oneMaster(dialler, async (purpose, signal) => {
    const dials = nodes.map((node) => dialler.dial({ ...node, connectTimeout: dialler.timeout }, purpose, signal));
    const results = await Promise.allSettled(dials);
    const masters = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    if (masters.length === 1) return masters[0];

    for (const { redis } of masters) hangUp(redis);
    if (masters.some(({ capabilities }) => !capabilities.replication))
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
