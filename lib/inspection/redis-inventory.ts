import { isParked } from '../core/contract/holder-id.js';
import type { PresenceStore } from '../core/contract/presence.js';
import { LOAD_KEY_START } from '../flight/keys.js';
import { readLockKey } from '../primitives/lock-key.js';
import type { LockKey } from '../primitives/lock-shape.js';
import { presenceKey } from '../primitives/presence.js';
import type { RedisStore } from '../primitives/redis-store.js';
import { labelKey, permitsKey, queueKey, tokenKey } from '../redis/keys.js';
import { defineScript } from '../redis/script.js';
import type { RedisTransport } from '../redis/transport.js';
import { type HeldPermits, type Inventory, type LockExtras, type Use, WAITERS_SHOWN } from './inventory.js';
import { scan } from './scan.js';

const { extrasOf, heldPermits } = defineScript('', {
  extrasOf: {
    keys: ['queue', 'counter', 'label'],
    args: ['parked_id'],
    lua: `
      local waiters = call('lrange', queue, 0, ${WAITERS_SHOWN - 1})
      return { call('llen', queue), waiters, call('get', counter) or '', parked_id ~= '' and call('get', label) or '' }`,
  },
  // The keys may hold the application's data. So their shape is checked inside Redis, and only permit ids come back.
  heldPermits: {
    keys: ['counter', 'held'],
    args: ['most'],
    lua: `
      if call('type', counter).ok ~= 'string' or call('strlen', counter) > 20 then return {} end
      if not call('get', counter):find('^%-?%d+$') then return {} end
      local none = { -2, {} }
      if call('type', held).ok ~= 'zset' then return none end
      local time, ids = clock(), {}
      for i, member in ipairs(call('zrangebyscore', held, time + 1, '+inf', 'limit', 0, most)) do
        if #member ~= 16 then return none end
        ids[i] = ('%02x'):rep(16):format(member:byte(1, 16))
      end
      local last = tonumber(call('zrange', held, -1, -1, 'withscores')[2])
      return { last > 9e14 and -1 or last - time, ids }`,
  },
});

/** What is held in one Redis, under one key prefix. */
export class RedisInventory implements Inventory {
  readonly presence: PresenceStore;

  constructor(
    private readonly transport: RedisTransport,
    private readonly store: RedisStore,
  ) {
    this.presence = store.presence;
  }

  scan(pattern: string, visit: (name: string, use: Use) => Promise<void>): Promise<void> {
    const { keyPrefix } = this.presence;
    const visitLock = async (name: string) => {
      // A load's key looks like a lock, but a load is listed under its own name.
      if (!(keyPrefix + name).startsWith(LOAD_KEY_START)) await visit(name, 'lock');
    };
    return scan({ transport: this.transport, keyPrefix, pattern }, [
      { type: 'hash', visit: visitLock },
      { type: 'zset', keyOf: permitsKey, visit: (name) => visit(name, 'permits') },
      { type: 'hash', keyOf: (tag) => presenceKey('activity', tag), visit: (name) => visit(name, 'load') },
    ]);
  }

  lock(name: string): Promise<LockKey> {
    return readLockKey(this.transport.keyOf(name));
  }

  async extras(name: string, { holders }: LockKey): Promise<LockExtras> {
    const { tag } = this.transport.keyOf(name);
    const parkedId = holders.find(isParked) ?? '';
    const keys = [queueKey(tag), tokenKey(tag), labelKey(tag, parkedId)];
    const reply = await this.transport.call(extrasOf, name, keys, [parkedId]).reply;
    const [queueLength, queue, token, label] = reply as [number, string[], string, string];
    return { queueLength, queue, token: token ? Number(token) : undefined, label: label || undefined };
  }

  async permits(name: string, most: number): Promise<HeldPermits | undefined> {
    const { key, tag } = this.transport.keyOf(name);
    const call = this.transport.call(heldPermits, name, [key, permitsKey(tag)], [most === Infinity ? -1 : most]);
    const [ttl, ids] = (await call.reply) as [number, string[]?];
    return ids && { ids, ttl };
  }

  evict(name: string, seen: LockKey): Promise<boolean> {
    // With nobody queued, the fair lock's script wakes plain waiters, so it serves every exclusive kind.
    return this.store.lock(seen.mode ?? 'fair', name).evict(seen);
  }

  evictPermit(name: string, id: string): Promise<boolean> {
    return this.store.expirableSemaphore(name).release([id]);
  }
}
