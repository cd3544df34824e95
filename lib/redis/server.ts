import type { Redis } from 'ioredis';
import { Failure } from './failures.js';

/** The first answer from a command that the server allows: hosted Redis disables some. */
async function firstAllowed<T>(...questions: (() => Promise<T>)[]): Promise<T | undefined> {
  for (const ask of questions) {
    try {
      return await ask();
    } catch (error) {
      const { kind, message } = Failure.of(error, 'dropped');
      if (kind !== 'refused' || message.startsWith('NOAUTH')) throw error;
    }
  }
  return undefined;
}

export interface Replication {
  readonly isMaster: boolean;
  /** Online ones: a replica that is still copying the data can confirm nothing. */
  readonly replicas: number;
}

export function replicationOf(redis: Redis): Promise<Replication | undefined> {
  return firstAllowed(
    async () => {
      const [role, , replicas] = await redis.role();
      return { isMaster: role === 'master', replicas: Array.isArray(replicas) ? replicas.length : 0 };
    },
    async () => {
      const info = await redis.info('replication');
      return { isMaster: info.includes('role:master'), replicas: info.split('state=online').length - 1 };
    },
  );
}

export function evictionPolicyOf(redis: Redis): Promise<string | undefined> {
  return firstAllowed(
    async () => /^maxmemory_policy:(\S+)/m.exec(await redis.info('memory'))?.[1],
    async () => (await redis.config('GET', 'maxmemory-policy')).at(1),
  );
}

export async function isClusterNode(redis: Redis): Promise<boolean> {
  return (await firstAllowed(() => redis.info('cluster')))?.includes('cluster_enabled:1') ?? false;
}
