import { defineScript } from '../redis/script.js';
import { SHORTEST_KEEP } from './source.js';

const HELPERS = `
-- Gives { id, state, text }, or nil. A result of undefined has no text.
local function result_of(result, lock)
  local id, refresh_at, expires_at, text = unpack(call('hmget', result, 'id', 'refresh_at', 'expires_at', 'text'))
  if not id then return nil end
  local state, now = 'usable', clock()
  if now >= tonumber(expires_at) then
    state = 'expired'
  elseif now >= tonumber(refresh_at) and call('exists', lock) == 0 then
    state = 'due'
  end
  return { id, state, text or nil }
end

-- Grants with a stamp that no other taking has. So a late copy of an acquire cannot restore the right to store.
local function take_load(lock, holder_id, lease)
  local time = call('time')
  call('hsetnx', lock, holder_id, time[1] .. string.format('%06d', time[2]))
  lengthen(lock, lease)
  return tonumber(call('hget', lock, holder_id))
end

-- 0 if the load had its lock or was overtaken, and -1 if it had lost it.
local function end_load(lock, overtaken, holder_id, channel)
  local held = call('hdel', lock, holder_id) == 1
  if held then publish(channel, '0') end
  return (call('srem', overtaken, holder_id) == 1 or held) and 0 or -1
end
`;

const returnsResult = { hash: 'result', field: 'text' };

export const flight = defineScript(HELPERS, {
  // The text of a result whose key expires with its ttl. Any other result has an id and no fresh_since.
  peek: {
    keys: ['result'],
    returnsResult,
    lua: `return call('hmget', result, 'id', 'fresh_since', 'text')`,
    command: { name: 'hgetex', args: ['FIELDS', '3', 'id', 'fresh_since', 'text'] },
  },
  lookUp: {
    keys: ['result', 'lock'],
    returnsResult,
    lua: `
      local found = result_of(result, lock) or {}
      if found[2] == 'expired' then found[3] = nil end
      return found`,
  },
  // Replies as any acquire does. After the two fields of a refusal comes any result.
  acquire: {
    keys: ['lock', 'result', 'marker'],
    args: ['holder_id', 'lease', 'unusable'],
    grants: true,
    returnsResult,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      local found = result_of(result, lock)
      if found and found[1] ~= unusable then return { -1, '', found } end
      local holder = call('hkeys', lock)[1]
      if holder and holder ~= holder_id then return { call('pttl', lock), holder } end
      return take_load(lock, holder_id, lease)`,
  },
  acquireRefresh: {
    keys: ['lock', 'result', 'marker'],
    args: ['holder_id', 'lease', 'stale_id'],
    grants: true,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      local found = result_of(result, lock)
      local is_due = found and found[1] == stale_id and found[2] == 'due'
      if not is_due and call('hexists', lock, holder_id) == 0 then return { -1 } end
      return take_load(lock, holder_id, lease)`,
  },
  // Replies 2 for a load that was overtaken.
  renew: {
    keys: ['lock', 'overtaken'],
    args: ['holder_id', 'lease'],
    lua: `
      local key = call('hexists', lock, holder_id) == 1 and lock or call('sismember', overtaken, holder_id) == 1 and overtaken
      if not key then return 0 end
      lengthen(key, lease)
      return key == lock and 1 or 2`,
  },
  isCurrent: {
    keys: ['lock'],
    args: ['holder_id', 'stamp'],
    lua: `
      refuse_replica(lock)
      return call('hget', lock, holder_id) == stamp and 1 or 0`,
  },
  release: {
    keys: ['lock', 'result', 'overtaken'],
    args: ['holder_id', 'channel', 'pause'],
    lua: `
      local pauses = pause ~= '0' and call('hexists', lock, holder_id) == 1 and call('exists', result) == 1
      local reply = end_load(lock, overtaken, holder_id, channel)
      if pauses then call('hset', result, 'refresh_at', clock() + pause) end
      return reply`,
  },
  // Replies 1 if the result was accepted, by this request or an earlier copy of it, and otherwise as a release does.
  store: {
    keys: ['lock', 'result', 'overtaken'],
    args: ['holder_id', 'channel', 'stamp', 'ttl', 'stale_for', 'has_text', 'text'],
    carriesResult: true,
    lua: `
      local may_store = call('hget', lock, holder_id) == stamp
      local reply = end_load(lock, overtaken, holder_id, channel)
      if not may_store then return call('hget', result, 'id') == holder_id and 1 or reply end
      local now = clock()
      call('del', result)
      call('hset', result, 'id', holder_id, 'stored_at', now, 'refresh_at', now + ttl, 'expires_at', now + ttl + stale_for)
      if has_text == '1' then call('hset', result, 'text', text) end
      local keep = math.max(ttl + stale_for, ${SHORTEST_KEEP})
      if keep == tonumber(ttl) then call('hset', result, 'fresh_since', now) end
      call('pexpire', result, keep)
      return 1`,
  },
  forget: {
    keys: ['lock', 'result', 'overtaken'],
    args: ['channel'],
    once: true,
    lua: `
      local holder, lease = call('hkeys', lock)[1], call('pttl', lock)
      call('del', result, lock)
      if not holder then return 0 end
      call('sadd', overtaken, holder)
      lengthen(overtaken, math.max(lease, 1))
      publish(channel, '0')
      return 1`,
  },
});
