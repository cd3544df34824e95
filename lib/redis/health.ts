import type { Connection } from './connection.js';
import type { Failure } from './failures.js';
import { SLOTS } from './keys.js';
import { keyOn, type Topology } from './topology.js';

/** What a ping shows: that the server runs scripts, or also that it takes their writes. */
export type PingDepth = 'scripts' | 'writes';

/** The key never exists, so `XX` writes nothing. A server that refuses writes refuses it all the same. */
const SCRIPTS: Record<PingDepth, string> = {
  scripts: 'return 1',
  writes: "redis.call('set', KEYS[1], 1, 'xx') return 1",
};

/** Every master's name. `undefined` stands for slots that have none. */
export function mastersOf(topology: Topology): Set<string | undefined> {
  return new Set(Array.from({ length: topology.isCluster ? SLOTS : 1 }, (_, slot) => topology.masterOf(slot)));
}

/** Some servers refuse a script with no key. There is none if the prefix's hash tag leads to another master. */
export function pingKeyOf(master: string, topology: Topology, keyPrefix: string): string | undefined {
  return keyOn(master, topology, (i) => `${keyPrefix}redisson_ping:${i}`);
}

export async function ping(connection: Connection, key: string | undefined, depth: PingDepth): Promise<void> {
  try {
    await connection.request<unknown>((redis) =>
      key === undefined ? redis.ping() : redis.eval(SCRIPTS[depth], 1, key),
    );
  } catch (error) {
    const { kind, message } = error as Failure;
    // These are about the one key: its slot is moving, or the ACL is narrower than the prefix.
    if (kind === 'migrating' || /^MOVED\b|^NOPERM\b.*\baccess\b.*\bkeys?\b/.test(message)) return;
    if (depth === 'writes' || !message.startsWith('CLUSTERDOWN')) throw error;
  }
}
