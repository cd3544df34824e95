import { heartbeatsKey, markerKey, queueDeadlinesKey } from '../../redis/keys.js';
import { type Definition, defineScript } from '../../redis/script.js';
import { STRING_LOCK_HELPERS } from '../string-lock.js';
import { TURN_KEYS } from '../turns/keys.js';
import { TURN_HELPERS, withMutexTurns } from '../turns/lock-lua.js';
import { BID } from '../turns/lua.js';

/** For every kind whose state is a hash with one field, the holder's id, set to 1. */
export const MUTEX_HELPERS = `${TURN_HELPERS}${STRING_LOCK_HELPERS}
local function holder_of(lock, size)
  if size == 0 then return nil end
  if size == 1 then
    local entry = call('hgetall', lock)
    local is_lock = entry[2]:find('^%d+$') and (entry[1]:find(':') or call('pttl', lock) >= 0)
    if is_lock then return entry[1] end
  end
  conflict(call('hexists', lock, 'mode') == 1 and 'it is in use as a read-write lock' or 'it is a hash that is not a lock')
end

-- The reply that refuses an acquire. Nil if the lock is free, or if an earlier copy of this request took it.
local function refusal(lock, marker, holder_id)
  if call('exists', marker) == 1 then return { -1 } end
  local size = tonumber(try('hlen', lock))
  if not size and is_string_lock(lock) then return string_refusal(lock) end
  local holder = holder_of(lock, size or call('hlen', lock))
  if holder and holder ~= holder_id then return { call('pttl', lock), holder } end
end

local function take(lock, holder_id, lease)
  if call('hset', lock, holder_id, '1') == 1 then call('pexpire', lock, lease) else lengthen(lock, lease) end
end

-- Deleting comes first: when memory is full, Redis lets a script add data only after it has run another write.
local function drop(lock, holder_id, keep_for)
  -- A fair waiter must be able to leave its queue while a string has the name. Any other error is raised again.
  local removed = tonumber(try('hdel', lock, holder_id)) or is_string_lock(lock) and 0 or call('hdel', lock, holder_id)
  if removed == 0 then return false end
  if keep_for ~= '0' then
    -- What is left of a holdAtLeast goes under another id, so that a late renewal cannot extend it.
    call('hset', lock, holder_id .. ':0', '1')
    call('pexpire', lock, keep_for)
  end
  return true
end

-- Gives the fair queue a place if it has a live head. A head that does not come for its turn gets no other for a
-- while, and is only woken: a dead Java waiter counts as live for minutes.
local function queue_fair_head(t)
  local head = call('lindex', t.fair_queue, 0)
  if not head or call('zscore', t.waiting, FAIR) or call('get', t.turn) == FAIR then return end
  local lapses = (call('hget', t.beats, head) or ''):match('%d+') or call('zscore', t.deadlines, head)
  if (tonumber(lapses) or 0) <= clock() then return end
  if call('zadd', t.called, 0, head) == 0 then return notify(t, FAIR) end
  call('pexpire', t.called, QUEUE_TTL)
  join(t, FAIR, 'join', 0, -1)
end

-- What follows 'drop'. Replies as 'call_next' does.
local function pass_on(t, keep_for, place, turn_time)
  local heard = publish(t.channel, '0')
  queue_fair_head(t)
  if keep_for == '0' then return call_next(t, heard, place, turn_time) end
  watch_expiry(t, keep_for)
  return 0
end
`;

/** For an operation that calls `pass_on`. */
export function freeing(definition: Definition): Definition {
  const helperKeys = { ...definition.helperKeys, beats: heartbeatsKey, deadlines: queueDeadlinesKey };
  return withMutexTurns({ ...definition, helperKeys });
}

/** Each kind has it in its own script, so that one tick's requests share a batch. */
export const RENEW = {
  keys: ['lock'],
  args: ['holder_id', 'lease'],
  lua: `
      if call('hexists', lock, holder_id) == 0 then return 0 end
      lengthen(lock, lease)
      return 1`,
};

export const plain = defineScript(MUTEX_HELPERS, {
  acquire: withMutexTurns({
    keys: ['lock'],
    helperKeys: { marker: markerKey },
    args: ['holder_id', 'lease', ...BID],
    grants: true,
    // Nobody else wants it, or this place has been called. A lease under a second has the next waiter told, further on.
    shortcut: `
      local is_called = intent == 'stay' and tonumber(lease) >= 1000 and try('get', turn) == place
      local in_the_way = is_called and try('exists', lock, marker, '${TURN_KEYS.kept('')}' .. tag)
        or try('exists', lock, marker, waiting, turn)
      if in_the_way == 0 and try('hset', lock, holder_id, '1') == 1 then
        call('pexpire', lock, lease)
        if is_called then call('del', turn) end
        return 0
      end`,
    lua: `
      local refused = wait_in_turn(t, refusal(lock, marker, holder_id), place, intent, turn_time, lease)
      if refused then return refused end
      take(lock, holder_id, lease)
      return 0`,
  }),
  renew: RENEW,
  release: freeing({
    keys: ['lock'],
    args: ['holder_id', 'keep_for', 'place', 'turn_time'],
    shortcut: `
      if keep_for == '0' and try('exists', waiting, turn, fair_queue) == 0 and try('hdel', lock, holder_id) == 1 then
        return outsiders(channel, publish(channel, '0'))
      end`,
    lua: `return drop(lock, holder_id, keep_for) and pass_on(t, keep_for, place, turn_time) or -1`,
  }),
  evict: freeing({
    keys: ['lock'],
    args: ['holder'],
    lua: `
      if not drop(lock, holder, '0') then return 0 end
      pass_on(t, '0', '')
      return 1`,
  }),
});
