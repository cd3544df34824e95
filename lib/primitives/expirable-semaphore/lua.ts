import { defineScript } from '../../redis/script.js';
import { COUNTER_HELPERS, permitOperations, takingTurns } from '../counter.js';
import { BID } from '../turns/lua.js';
import { PERMIT_BID, PERMIT_TURN_HELPERS } from '../turns/permit-lua.js';

/**
 * `held` maps each permit's 16 raw bytes to when it expires. Ids arrive as hex, joined with nothing between them.
 * `idle_ttl` is private. It holds the `counterTtl` of a semaphore that has one, so that every caller extends the keys.
 */
const HELPERS = `
local NEVER = 922337203685477

local function members_of(ids)
  local members = {}
  for id in ids:gmatch(('.'):rep(32)) do
    members[#members + 1] = id:gsub('..', function(byte) return string.char(tonumber(byte, 16)) end)
  end
  return members
end

local function expiry_of(lease)
  return lease == 'Infinity' and NEVER or clock() + lease
end

-- Never shortens a permit's lease, so a request that comes late does no harm.
local function extend_permit(held, member, lease)
  local expiry = expiry_of(lease)
  if expiry > (tonumber(call('zscore', held, member)) or 0) then call('zadd', held, expiry, member) end
end

-- With a counterTtl, has all the keys expire that long after the last permit does.
local function expire_when_idle(counter, held, idle_ttl)
  local ttl = call('get', idle_ttl)
  if not ttl then return end
  local last = tonumber(call('zrange', held, -1, -1, 'withscores')[2]) or 0
  if last >= NEVER then
    call('persist', counter)
    call('persist', held)
    call('del', idle_ttl)
    return
  end
  local expiry = math.max(last, clock()) + ttl
  for _, key in ipairs({ counter, held, idle_ttl }) do call('pexpireat', key, expiry) end
end

-- Permits of a semaphore that has expired or been deleted must not bring it back.
local function credit(t, permits)
  if permits == 0 or not count_of(t.counter) then return 0 end
  return offer(t, call('incrby', t.counter, permits))
end

-- Moves expired permits back to the counter, and returns how many are available, or nil if there is no counter.
local function reclaim(t)
  local available = count_of(t.counter) -- Refuses a key of another kind.
  local expired = call('zremrangebyscore', t.held, '-inf', clock())
  credit(t, expired)
  return available and available + expired
end

local function set_total(t, total, present)
  local available = total - call('zcard', t.held)
  if available ~= present then
    call('set', t.counter, available, 'keepttl')
    offer(t, available)
  end
  return available
end

-- Returns how many clients heard, or -1 unless all the permits were held.
local function remove(t, members)
  local removed = 0
  for _, member in ipairs(members) do removed = removed + call('zrem', t.held, member) end
  local heard = credit(t, removed)
  return removed == #members and heard or -1
end

-- Milliseconds until a permit comes back by itself, or -1 for never.
local function next_expiry(held)
  local soonest = tonumber(call('zrange', held, 0, 0, 'withscores')[2]) or NEVER
  return soonest < NEVER and math.max(soonest - clock(), 0) or -1
end

local function are_held(held, members)
  for _, member in ipairs(members) do
    if not call('zscore', held, member) then return false end
  end
  return true
end
`;

const keys = ['counter', 'held', 'idle_ttl'];
const args = ['channel'];
const shared = permitOperations(keys);

export const expirable = defineScript(
  PERMIT_TURN_HELPERS + COUNTER_HELPERS + HELPERS,
  takingTurns({
    ...shared,
    // An expiry that is set or cleared by hand replaces the one from counterTtl.
    expire: { ...shared.expire, lua: `call('del', idle_ttl)${shared.expire.lua}` },
    count: { keys, args, lua: `return reclaim(t) or 0` },
    acquired: { keys, args, lua: `reclaim(t) return call('zcard', held)` },
    total: { keys, args, lua: `return (reclaim(t) or 0) + call('zcard', held)` },
    setTotal: { keys, args: [...args, 'total'], once: true, lua: `set_total(t, total, count_of(counter)) return 1` },
    acquire: {
      keys: [...keys, 'marker'],
      args: [...args, 'ids', 'lease', 'counter_ttl', 'total', 'replaces_total', ...BID, ...PERMIT_BID],
      grants: true,
      lua: `
      if call('exists', marker) == 1 then return { -1 } end
      local available = reclaim(t)
      if total ~= '' and (replaces_total == '1' or not available) then available = set_total(t, total, available) end
      available = available or 0
      if counter_ttl ~= '0' then
        call('set', idle_ttl, counter_ttl)
        expire_when_idle(counter, held, idle_ttl)
      end

      -- Decoding is slow, so a refusal does it for one id only.
      local need = call('zscore', held, members_of(ids:sub(1, 32))[1]) and 0 or #ids / 32
      if need > 0 and not may_take(t, available, need, place, intent) then
        local expiry = next_expiry(held)
        if expiry >= 0 then look_again(t, expiry) end
        return refuse_permits(t, available >= need, place, intent, turn_time, is_sure)
      end
      -- A write even when this is a repeat, so that WAIT has one to confirm.
      available = call('decrby', counter, need)
      for _, member in ipairs(members_of(ids)) do extend_permit(held, member, lease) end
      expire_when_idle(counter, held, idle_ttl)
      local ttl = call('pttl', counter)
      if ttl > 0 then call('pexpire', held, ttl) end
      local reply = end_wait(t, available, place, turn_time, is_sure, has_more)
      if call('exists', waiting) == 1 then watch_expiry(t, next_expiry(held)) end
      return reply`,
    },
    renew: {
      keys,
      args: [...args, 'ids', 'lease'],
      lua: `
      reclaim(t)
      local members = members_of(ids)
      if not are_held(held, members) then return 0 end
      for _, member in ipairs(members) do extend_permit(held, member, lease) end
      expire_when_idle(counter, held, idle_ttl)
      return 1`,
    },
    release: {
      keys,
      args: [...args, 'ids'],
      lua: `
      reclaim(t)
      local heard = remove(t, members_of(ids))
      expire_when_idle(counter, held, idle_ttl)
      return heard`,
    },
    releaseByIds: {
      keys,
      args: [...args, 'ids'],
      once: true,
      lua: `
      reclaim(t)
      local members = members_of(ids)
      if not are_held(held, members) then return 0 end
      remove(t, members)
      expire_when_idle(counter, held, idle_ttl)
      return 1`,
    },
    setLease: {
      keys,
      args: [...args, 'id', 'lease'],
      once: true,
      lua: `
      reclaim(t)
      local member = members_of(id)[1]
      if not call('zscore', held, member) then return 0 end
      call('zadd', held, expiry_of(lease), member)
      expire_when_idle(counter, held, idle_ttl)
      watch_expiry(t, next_expiry(held))
      return 1`,
    },
    lease: {
      keys,
      args: [...args, 'id'],
      lua: `
      reclaim(t)
      local expiry = tonumber(call('zscore', held, members_of(id)[1]))
      if not expiry then return -2 end
      return expiry == NEVER and -1 or math.max(expiry - clock(), 0)`,
    },
  }),
);
