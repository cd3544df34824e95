import { defineScript } from '../../redis/script.js';
import { COUNTER_HELPERS, permitOperations } from '../counter.js';

/** `held` maps each permit's 16 raw bytes to when it expires. Ids arrive as hex, several joined with nothing between. */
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

-- Permits of a semaphore that has expired or been deleted must not bring it back.
local function credit(counter, permits, channel)
  if permits == 0 or not count_of(counter) then return 0 end
  return announce(channel, call('incrby', counter, permits))
end

-- Returns expired permits to the counter, and then its value.
local function reclaim(counter, held, channel)
  count_of(counter)
  credit(counter, call('zremrangebyscore', held, '-inf', clock()), channel)
  return count_of(counter) or 0
end

local function set_total(counter, held, channel, total)
  local available = total - call('zcard', held)
  if available == count_of(counter) then return end
  call('set', counter, available, 'keepttl')
  announce(channel, available)
end

local function remove(counter, held, channel, members)
  local removed = 0
  for _, member in ipairs(members) do removed = removed + call('zrem', held, member) end
  return removed > 0 and credit(counter, removed, channel) or -1
end
`;

const keys = ['counter', 'held'];
const args = ['channel'];

export const expirable = defineScript(COUNTER_HELPERS + HELPERS, {
  ...permitOperations(keys),
  count: { keys, args, lua: `return reclaim(counter, held, channel)` },
  acquired: { keys, args, lua: `reclaim(counter, held, channel) return call('zcard', held)` },
  total: { keys, args, lua: `return reclaim(counter, held, channel) + call('zcard', held)` },
  setTotal: { keys, args: [...args, 'total'], once: true, lua: `set_total(counter, held, channel, total) return 1` },
  acquire: {
    keys: [...keys, 'marker'],
    args: [...args, 'ids', 'lease', 'total', 'new_total'],
    grants: true,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      reclaim(counter, held, channel)
      if new_total == '' and not count_of(counter) then new_total = total end
      if new_total ~= '' then set_total(counter, held, channel, new_total) end

      local members = members_of(ids)
      if not call('zscore', held, members[1]) then
        if (count_of(counter) or 0) < #members then
          local soonest = tonumber(call('zrange', held, 0, 0, 'withscores')[2]) or NEVER
          return { soonest < NEVER and math.max(soonest - clock(), 0) or -1 }
        end
        call('decrby', counter, #members)
      end
      for _, member in ipairs(members) do call('zadd', held, 'gt', expiry_of(lease), member) end
      local ttl = call('pttl', counter)
      if ttl > 0 then call('pexpire', held, ttl) end
      -- A write even when this is a repeat, so that WAIT has one to confirm.
      call('incrby', counter, 0)
      return 0`,
  },
  renew: {
    keys,
    args: [...args, 'ids', 'lease'],
    lua: `
      reclaim(counter, held, channel)
      local member = members_of(ids)[1]
      if not call('zscore', held, member) then return 0 end
      call('zadd', held, 'gt', expiry_of(lease), member)
      return 1`,
  },
  giveBack: {
    keys,
    args: [...args, 'ids'],
    lua: `
      reclaim(counter, held, channel)
      return remove(counter, held, channel, members_of(ids))`,
  },
  release: {
    keys,
    args: [...args, 'ids'],
    once: true,
    lua: `
      reclaim(counter, held, channel)
      local members = members_of(ids)
      for _, member in ipairs(members) do
        if not call('zscore', held, member) then return 0 end
      end
      remove(counter, held, channel, members)
      return 1`,
  },
  setLease: {
    keys,
    args: [...args, 'id', 'lease'],
    once: true,
    lua: `
      reclaim(counter, held, channel)
      local member = members_of(id)[1]
      if not call('zscore', held, member) then return 0 end
      call('zadd', held, expiry_of(lease), member)
      return 1`,
  },
  lease: {
    keys,
    args: [...args, 'id'],
    lua: `
      reclaim(counter, held, channel)
      local expiry = tonumber(call('zscore', held, members_of(id)[1]))
      if not expiry then return -2 end
      return expiry == NEVER and -1 or math.max(expiry - clock(), 0)`,
  },
});
