import type { LockState } from '../core/contract/claim.js';
import { counterTtlKey, permitsKey } from '../redis/keys.js';
import type { RedisKey } from '../redis/redis-key.js';
import { defineScript } from '../redis/script.js';
import { type LockKey, type Mode, stateOf } from './lock-shape.js';
import { STRING_HOLDER } from './string-lock.js';

/** How many holders one script call reads or removes. Only a read lock can have more than two. */
export const HOLDERS_PER_CALL = 1000;

/** The key may hold the application's data. So its shape is checked inside Redis, and only holder ids come back. */
const HELPERS = `
local function is_holder_id(field)
  return #field <= 256 and (field:find(':%-?%d+$') or field:find(':%-?%d+:write$'))
end

-- Empty for a value that is too long to be a mode or a hold count.
local function short_value(lock, field)
  return call('hstrlen', lock, field) <= 20 and call('hget', lock, field) or ''
end

local function exclusive_holders(lock)
  local field = call('hlen', lock) == 1 and call('hkeys', lock)[1]
  return field and is_holder_id(field) and short_value(lock, field):find('^%d+$') and { field } or {}
end

-- Returns one page of holders, and the cursor of the next.
local function read_write_holders(lock, cursor)
  local page, holders = call('hscan', lock, cursor, 'count', ${HOLDERS_PER_CALL}), {}
  for i = 1, #page[2], 2 do
    local field, count = page[2][i], page[2][i + 1]
    if field ~= 'mode' then
      if not is_holder_id(field) or not count:find('^%d+$') then return {}, '0' end
      holders[#holders + 1] = field
    end
  end
  return holders, page[1]
end
`;

const { describe, isIdleCounter, hasPermitKeys } = defineScript(HELPERS, {
  describe: {
    keys: ['lock'],
    args: ['cursor'],
    lua: `
      -- Some servers keep giving a TTL for a hash whose last field has gone.
      local kind = call('type', lock).ok
      local ttl = kind == 'none' and -2 or call('pttl', lock)
      if kind == 'string' and ttl >= 0 then return { ttl, 'string', {}, '0' } end
      if kind ~= 'hash' then return { ttl, '', {}, '0' } end
      local mode = short_value(lock, 'mode')
      if mode ~= 'read' and mode ~= 'write' then return { ttl, '', exclusive_holders(lock), '0' } end
      return { ttl, mode, read_write_holders(lock, cursor) }`,
  },
  isIdleCounter: {
    keys: ['counter', 'held'],
    lua: `
      if call('type', counter).ok ~= 'string' or not call('get', counter):find('^%-?%d+$') then return 0 end
      local last = call('type', held).ok == 'zset' and call('zrange', held, -1, -1, 'withscores')[2]
      return last and tonumber(last) > clock() and 0 or 1`,
  },
  hasPermitKeys: { keys: ['held', 'idle_ttl'], lua: `return call('exists', held, idle_ttl)` },
});

type Page = [timeToLive: number, mode: 'read' | 'write' | 'string' | '', holders: string[], cursor: string];

/** Reads a lock page by page, and stops early once it has `enoughHolders`. */
export async function readLockKey(redisKey: RedisKey, enoughHolders = Infinity): Promise<LockKey> {
  const { transport, name, key } = redisKey;
  const holders = new Set<string>();
  for (let cursor = '0'; ;) {
    const [timeToLive, mode, page, next] = (await transport.call(describe, name, [key], [cursor]).reply) as Page;
    if (mode === 'string') return readExpiringString(redisKey, timeToLive);
    for (const holder of page) holders.add(holder);
    cursor = next;
    if (cursor === '0' || holders.size >= enoughHolders)
      return { exists: timeToLive !== -2, timeToLive, mode: mode || undefined, holders: [...holders] };
  }
}

/** The count of permits is such a string too, if it has an expiry. The keys beside it tell them apart. */
async function readExpiringString({ transport, name, tag }: RedisKey, timeToLive: number): Promise<LockKey> {
  const isHeld =
    transport.waitsForStringLocks &&
    (await transport.call(hasPermitKeys, name, [permitsKey(tag), counterTtlKey(tag)]).reply) === 0;
  return { exists: true, timeToLive, mode: undefined, holders: isHeld ? [STRING_HOLDER] : [], isExpiringString: true };
}

/** A counter outlasts its use, so it is locked only while one of its permits is held. */
export async function readLockState(redisKey: RedisKey, half: Mode): Promise<LockState> {
  const { transport, name, key, tag } = redisKey;
  const state = stateOf(await readLockKey(redisKey, 2), half);
  if (!state.locked || state.holder !== undefined) return state;
  const isIdle = await transport.call(isIdleCounter, name, [key, permitsKey(tag)]).reply;
  return { ...state, locked: isIdle === 0 };
}
