import { TURN_HELPERS } from '../primitives/turns/lock-lua.js';
import { BID, withTurns } from '../primitives/turns/lua.js';
import { defineScript } from '../redis/script.js';
import { SHORTEST_KEEP } from './source.js';

/** Announces that a load has left no result, and that a place has been called. Older instances race on any message. */
export const NEXT_IS_CALLED = 'called';

const HELPERS = `${TURN_HELPERS}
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

-- For a lock that has been freed with no result. It is the turn of the process that has waited longest.
local function call_next_load(t)
  local is_called = call('exists', t.waiting) == 1 and current_turn(t)
  publish(t.channel, is_called and '${NEXT_IS_CALLED}' or '0')
end

-- Gives whether the load had its lock, and a release's reply: 0 if it had that or was overtaken, and -1 if it had lost it.
local function end_load(lock, overtaken, holder_id)
  local held = call('hdel', lock, holder_id) == 1
  return held, (call('srem', overtaken, holder_id) == 1 or held) and 0 or -1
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
  acquire: withTurns({
    keys: ['lock', 'result', 'marker'],
    args: ['holder_id', 'lease', 'unusable', ...BID],
    grants: true,
    returnsResult,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      local found = result_of(result, lock)
      if found and found[1] ~= unusable then
        -- Somebody behind it may have no use for this result.
        if call('exists', waiting, turn) > 0 and forget(t, place) and call('exists', lock) == 0 then current_turn(t) end
        return { -1, '', found }
      end
      if call('exists', lock, waiting, turn) > 0 then
        local holder = call('hkeys', lock)[1]
        local refused = holder and holder ~= holder_id and { call('pttl', lock), holder } or nil
        refused = wait_in_turn(t, refused, place, intent, turn_time, lease)
        if refused then return refused end
      end
      return take_load(lock, holder_id, lease)`,
  }),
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
  release: withTurns({
    keys: ['lock', 'result', 'overtaken'],
    args: ['holder_id', 'channel', 'pause'],
    lua: `
      local held, reply = end_load(lock, overtaken, holder_id)
      if held then call_next_load(t) end
      if held and pause ~= '0' and call('exists', result) == 1 then call('hset', result, 'refresh_at', clock() + pause) end
      return reply`,
  }),
  // Replies 1 if the result was accepted, by this request or an earlier copy of it, and otherwise as a release does.
  store: {
    keys: ['lock', 'result', 'overtaken'],
    args: ['holder_id', 'channel', 'stamp', 'ttl', 'stale_for', 'has_text', 'text'],
    carriesResult: true,
    lua: `
      local may_store = call('hget', lock, holder_id) == stamp
      local held, reply = end_load(lock, overtaken, holder_id)
      if held then publish(channel, '0') end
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
  forget: withTurns({
    keys: ['lock', 'result', 'overtaken'],
    args: ['channel'],
    once: true,
    lua: `
      local holder, lease = call('hkeys', lock)[1], call('pttl', lock)
      call('del', result, lock)
      if not holder then return 0 end
      call('sadd', overtaken, holder)
      lengthen(overtaken, math.max(lease, 1))
      call_next_load(t)
      return 1`,
  }),
});
