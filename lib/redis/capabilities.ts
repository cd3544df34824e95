import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { systemClock } from '../core/base/clock.js';
import { ClusterNodeFailure, Failure } from './failures.js';
import { probeKey } from './keys.js';
import { ask, fieldOf, type Replication, replicationOf } from './server.js';

/** The chance that two shards pass for one node is 1 in 2 to this power. */
const PROBES = 24;
const MARKER_LIFETIME = 10_000;
const PROBE_AGAIN_AFTER = 1000;

/**
 * Which calls may share one script call: any, those in one slot, or only those with the same first key.
 * A proxy may shard by a hash of its own, so a shared slot counts only on a cluster.
 */
export type ScriptReach = 'any' | 'slot' | 'key';

/**
 * Which helper keys a script call lists. A `guard` is one key that never exists. A cluster refuses such a call whole
 * while its slot is moving, so no script runs with some of its keys on another node.
 */
export type Declaring = 'none' | 'guard' | 'all';

const LEAST_DECLARING: Record<ScriptReach, Declaring> = { any: 'none', slot: 'guard', key: 'all' };

/** What the server at the end of one connection can do. Whatever has not been learned has its safe value. */
export class Capabilities {
  /** As it was on connecting. */
  replication: Replication | undefined;
  /** Unknown until a `WAIT` has been answered or refused. */
  canWait: boolean | undefined;
  allowsUndeclaredKeys = false;
  /** Commands that can stand in for a script, and that this server has refused. */
  readonly refusedCommands = new Set<string>();
  /** Runs the probe for shards again. */
  probeAgain: (() => void) | undefined;

  constructor(public scriptReach: ScriptReach = 'key') {}

  get declaring(): Declaring {
    return this.allowsUndeclaredKeys ? LEAST_DECLARING[this.scriptReach] : 'all';
  }

  /** To be called when a batch fails as a whole: a service can be given shards while it runs. */
  suspectShards(): void {
    if (this.scriptReach !== 'any') return;
    this.scriptReach = 'key';
    this.probeAgain?.();
  }

  /** How many replicas have this connection's writes, or `undefined` if the server has no `WAIT`. */
  async wait(redis: Redis, replicas: number, timeout: number): Promise<number | undefined> {
    if (this.canWait === false) return undefined;
    const answer = await ask(redis.wait(replicas, timeout));
    // A proxy's passing error must not turn the check off.
    if (answer instanceof Failure && !answer.isFinal) throw answer;
    this.canWait = !(answer instanceof Failure);
    return answer instanceof Failure ? undefined : answer;
  }
}

export interface Needs {
  readonly keyPrefix: string;
  readonly isCluster: boolean;
  /** `checkLockSyncedSlaves: true` was given, and is not just the default. */
  readonly requiresReplicaCheck: boolean;
}

/** Asks a new connection's server what it can do, and fails if that is not enough for safe locks. */
export async function learnCapabilities(redis: Redis, needs: Needs): Promise<Capabilities> {
  const capabilities = new Capabilities(needs.isCluster ? 'slot' : 'key');
  [capabilities.replication] = await Promise.all([
    replicationOf(redis),
    needs.isCluster || learnReach(redis, capabilities, needs.keyPrefix),
  ]);
  const { isMaster = true, replicas } = capabilities.replication ?? {};
  const mustWait = needs.requiresReplicaCheck && isMaster && replicas !== 0;
  if (mustWait && (await capabilities.wait(redis, 0, 1)) === undefined) throw Failure.ofMissingWait();
  return capabilities;
}

async function learnReach(redis: Redis, capabilities: Capabilities, keyPrefix: string): Promise<void> {
  const [info, role, verdict] = await Promise.all([
    ask(redis.info('cluster')),
    ask(redis.role()),
    probeShards(redis, keyPrefix),
    probeUndeclaredKeys(redis, capabilities, randomKey(keyPrefix)),
  ]);
  if (fieldOf(info, 'cluster_enabled') === '1') throw new ClusterNodeFailure();
  const probe = () => {
    if (redis.status === 'ready') learnReach(redis, capabilities, keyPrefix).catch(() => undefined);
  };
  capabilities.probeAgain = () => systemClock.setTimeout(probe, PROBE_AGAIN_AFTER, undefined).unref();
  if (verdict === 'ask later') return capabilities.probeAgain();
  // A proxy that knows neither command may route by key prefix, which no probe can find.
  const isUnknown = (answer: unknown) => answer instanceof Failure && !answer.message.startsWith('NOPERM');
  if (verdict === 'one node' && !(isUnknown(info) && isUnknown(role))) capabilities.scriptReach = 'any';
}

/** `key` has a hash tag, and belongs on this server. */
export async function probeUndeclaredKeys(redis: Redis, capabilities: Capabilities, key: string): Promise<void> {
  // A write, since a server may check only those. It changes nothing, as there is no such key.
  const [{ status }] = await Promise.allSettled([redis.eval("return redis.call('del', KEYS[1] .. ':helper')", 1, key)]);
  capabilities.allowsUndeclaredKeys = status === 'fulfilled';
}

/** Long random tags, because a weak hash such as FNV gives short, similar ones to the same shard. */
function randomKey(keyPrefix: string): string {
  return probeKey(`{${randomUUID()}}`, keyPrefix);
}

/**
 * Writes a marker, and looks for it from scripts whose first keys are spread over the slots. What a server says of
 * itself proves nothing, because a proxy may pass on one shard's answer.
 */
async function probeShards(redis: Redis, keyPrefix: string): Promise<'one node' | 'not proven' | 'ask later'> {
  const marker = randomKey(keyPrefix);
  const results = await Promise.allSettled([
    redis.eval(`redis.call('set', KEYS[1], 1, 'px', ${MARKER_LIFETIME}) return 1`, 1, marker),
    ...Array.from({ length: PROBES }, () =>
      redis.eval("return redis.call('exists', KEYS[2])", 2, randomKey(keyPrefix), marker),
    ),
    redis.eval("return redis.call('del', KEYS[1])", 1, marker),
  ]);
  if (results.every((result) => result.status === 'fulfilled' && result.value === 1)) return 'one node';
  const [write] = results;
  const mayPass = write.status === 'rejected' && !Failure.of(write.reason, 'dropped').isFinal;
  return mayPass ? 'ask later' : 'not proven';
}
