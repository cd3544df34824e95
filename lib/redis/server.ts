import type { Redis } from 'ioredis';
import { Failure } from './failures.js';

/** The answer, or the refusal if the server does not allow the command: hosted Redis disables some. */
export async function ask<T>(question: Promise<T>): Promise<T | Failure> {
  try {
    return await question;
  } catch (error) {
    const failure = Failure.of(error, 'dropped');
    if ((failure.kind !== 'refused' && failure.kind !== 'unknown') || failure.isAboutCredentials) throw failure;
    return failure;
  }
}

/** One field of a section of `INFO`, if the server gives it. */
export function fieldOf(info: string | Failure, name: string): string | undefined {
  return typeof info === 'string' ? new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1] : undefined;
}

export interface Replication {
  readonly isMaster: boolean;
  /** Online ones: a replica that is still copying the data can confirm nothing. Unknown if the server will not say. */
  readonly replicas: number | undefined;
}

/** Unknown if neither `ROLE` nor `INFO` gives a role. */
export async function replicationOf(redis: Redis): Promise<Replication | undefined> {
  const answer = await ask(redis.role());
  const [role, , replicas] = Array.isArray(answer) ? answer : [];
  if (role === 'master' && Array.isArray(replicas)) return { isMaster: true, replicas: replicas.length };
  if (role === 'slave' || role === 'replica' || role === 'sentinel') return { isMaster: false, replicas: 0 };

  const info = await ask(redis.info('replication'));
  const reported = fieldOf(info, 'role') ?? role;
  return reported === undefined ? undefined : { isMaster: reported === 'master', replicas: onlineReplicasIn(info) };
}

function onlineReplicasIn(info: string | Failure): number | undefined {
  if (fieldOf(info, 'connected_slaves') === '0') return 0;
  // Some servers count their replicas without listing them, or list them with no state.
  const states = typeof info === 'string' ? info.match(/\bstate=\w+/g) : null;
  return states?.filter((state) => state === 'state=online').length;
}

export async function evictionPolicyOf(redis: Redis): Promise<string | undefined> {
  const policy = fieldOf(await ask(redis.info('memory')), 'maxmemory_policy');
  if (policy !== undefined) return policy;
  const setting = await ask(redis.config('GET', 'maxmemory-policy'));
  return Array.isArray(setting) ? setting.at(1) : undefined;
}
