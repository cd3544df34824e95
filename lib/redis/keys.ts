import calculateSlot from 'cluster-key-slot';

export const SLOTS = 16_384;

/** The part of a helper key or channel that names its lock. This is Redisson's rule, and keeps them in one slot. */
export function tagOf(key: string): string {
  return key.includes('{') ? key : `{${key}}`;
}

/** `tagOf` as a Lua expression. */
export function luaTagOf(variable: string): string {
  return `${variable}:find('{', 1, true) and ${variable} or '{' .. ${variable} .. '}'`;
}

/** Redis hashes what lies between the first `{` and the next `}`, or the whole key if that is nothing. */
export function sharesSlotWithHelpers(key: string): boolean {
  return !/[{}]/.test(key) || /^[^{]*\{[^}]+\}/.test(key);
}

export function slotOf(key: string): number {
  return calculateSlot(key);
}

export const lockChannel = (tag: string) => `redisson_lock__channel:${tag}`;
export const readWriteChannel = (tag: string) => `redisson_rwlock:${tag}`;
export const semaphoreChannel = (tag: string) => `redisson_sc:${tag}`;
export const latchChannel = (key: string) => `redisson_countdownlatch__channel__{${key}}`;

export const tokenKey = (tag: string) => `redisson_lock_token:${tag}`;
export const queueKey = (tag: string) => `redisson_lock_queue:${tag}`;
export const queueDeadlinesKey = (tag: string) => `redisson_lock_timeout:${tag}`;
export const readerKey = (tag: string, holderId: string) => `${tag}:${holderId}:rwlock_timeout:1`;
export const permitsKey = (tag: string) => `${tag}:timeout`;

// Java reads none of these.
export const markerKey = (tag: string, id: string) => `redisson_unlock_latch:${tag}:${id}`;
export const guardKey = (tag: string) => markerKey(tag, '');
export const probeKey = (tag: string, keyPrefix: string) => `redisson_probe:${tag}:${keyPrefix}`;
export const labelKey = (tag: string, parkedId: string) => `redisson_label:${tag}:${parkedId}`;
export const latchRoundKey = (tag: string) => markerKey(tag, 'round');
export const processQueueKey = (tag: string) => `redisson_turns:${tag}`;
export const turnKey = (tag: string) => `redisson_turn:${tag}`;
export const turnChannel = (tag: string, clientId: string) => `${turnKey(tag)}:${clientId}`;
export const heartbeatsKey = (tag: string) => `redisson_lock_heartbeat:${tag}`;
export const readerSweepKey = (tag: string) => `redisson_rwlock_sweep:${tag}`;
export const counterTtlKey = (tag: string) => `redisson_counter_ttl:${tag}`;
export const waitingWriterKey = (tag: string) => `redisson_rwlock_writer:${tag}`;
