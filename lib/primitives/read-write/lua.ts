import { EXPIRING_STRING } from '../../core/contract/errors.js';
import { defineScript } from '../../redis/script.js';
import { STRING_LOCK_HELPERS } from '../string-lock.js';
import { TURN_HELPERS } from '../turns/lock-lua.js';
import { BID, withTurns } from '../turns/lua.js';

/**
 * `reader` is the key whose TTL is one reader's lease. The other two helper keys are private:
 * - While `waiting_writer` exists, Node readers stay out unless they have been called. A writer sets it when readers
 *   are in its way.
 * - `sweep` is the HSCAN cursor of the search for dead readers, when there are too many to check in one call.
 */
const HELPERS = `${STRING_LOCK_HELPERS}
local WAITING_WRITER_TTL = 3000
local READERS_PER_SWEEP = 64
local SWEEP_PAUSE = 1000

-- Returns the mode and one of the holders, or nil if the lock is free. Refuses a key that is not such a lock.
local function mode_of(lock)
  local kind = call('type', lock).ok
  if kind == 'none' then return nil end
  if kind ~= 'hash' and is_string_lock(lock) then conflict('${EXPIRING_STRING}') end
  local mode, holder = call('hget', lock, 'mode'), nil
  local is_lock = (mode == 'read' or mode == 'write') and call('pttl', lock) >= 0 and call('hlen', lock) > 1
  local sample = is_lock and call('hscan', lock, 0, 'count', 4)[2] or {}
  for i = 1, math.min(#sample, 8), 2 do
    if sample[i] ~= 'mode' then
      holder = sample[i]
      is_lock = is_lock and holder:find(':') and sample[i + 1]:find('^%d+$')
    end
  end
  if not is_lock then conflict('it is in use, but not as a read-write lock') end
  return mode, holder
end

local function add_reader(lock, reader, holder_id, lease)
  call('hset', lock, 'mode', 'read', holder_id, '1')
  if not call('set', reader, '1', 'px', lease, 'nx') then lengthen(reader, lease) end
  lengthen(lock, lease)
end

-- How long a reader's lease lasts, or 0 if it is over.
-- The keys of other readers cannot be declared beforehand, but they share the lock's slot.
local function lease_left(lock, tag, holder, holds)
  local left = 0
  for hold = 1, tonumber(holds) or 0 do
    left = math.max(left, call('pttl', tag .. ':' .. holder .. ':rwlock_timeout:' .. hold) + 1)
  end
  local is_node_reader = holder:find(':.*:.*:')
  if left > 0 or is_node_reader then return left end
  -- Redisson 3.44 to 3.52 can fail to renew a live reader's key, so only the lock's own expiry ends a Java reader.
  return call('pttl', lock) + 1
end

-- Removes the dead among the next few readers, and the lock with the last of them. Returns a live one if it saw any.
local function sweep_readers(lock, sweep, tag)
  local is_small = call('hlen', lock) <= READERS_PER_SWEEP
  local from = not is_small and call('get', sweep) or '0'
  local page = is_small and { '0', call('hgetall', lock) } or call('hscan', lock, from, 'count', READERS_PER_SWEEP)
  local cursor, entries = page[1], page[2]

  local longest, live = 0, nil
  for i = 1, #entries, 2 do
    if entries[i] ~= 'mode' then
      local left = lease_left(lock, tag, entries[i], entries[i + 1])
      if left == 0 then call('hdel', lock, entries[i]) else live = entries[i] end
      longest = math.max(longest, left)
    end
  end

  if not live and call('hlen', lock) <= 1 then
    call('del', lock, sweep)
    return nil
  end
  -- The lock may be shortened only by a call that saw every reader.
  if from == '0' and cursor == '0' then call('pexpire', lock, longest) end
  if not is_small then
    call('set', sweep, cursor, 'px', cursor == '0' and SWEEP_PAUSE or math.max(call('pttl', lock), 1))
  end
  return live
end

-- After a whole pass over many readers, releases skip the sweep for a while. So a crowd of live ones stays cheap.
local function is_sweep_paused(lock, sweep)
  return call('hlen', lock) > READERS_PER_SWEEP and call('get', sweep) == '0'
end

-- For a lock that no writer holds. Returns what keeps a reader out, if anything does.
local function read_in_turn(t, is_free, place, intent)
  if call('get', t.turn) == place then
    -- An older instance's release calls one place, not knowing that it is a reader's.
    call('del', t.turn)
    return begin_reading(t, place)
  end
  if end_turn(t, place) or intent == 'along' then return end
  local jumps = intent == 'try' or intent == 'jump'
  local whose = is_free and (not jumps or call('exists', t.kept) == 1) and current_turn(t, place) or call('get', t.turn)
  if t.is_called then return end
  local writer, kept = call('get', t.waiting_writer), kept_place(t)
  if writer then return { call('pttl', is_free and whose and t.turn or t.waiting_writer), writer } end
  if kept and not is_reader(kept) then return { call('pttl', whose and t.turn or t.kept), NOT_OUR_TURN } end
  if whose and whose ~= READERS and not jumps then return { call('pttl', t.turn), NOT_OUR_TURN } end
  -- The writer that it was waiting for has gone, so the other processes' readers need wait no longer.
  if not whose and call('zscore', t.waiting, place) then call_readers(t, place) end
end
`;

export const readWrite = defineScript(TURN_HELPERS + HELPERS, {
  read: withTurns({
    keys: ['lock', 'marker', 'reader', 'waiting_writer'],
    args: ['holder_id', 'lease', ...BID],
    grants: true,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      local mode, holder = mode_of(lock)
      if mode == 'write' then return refuse(t, { call('pttl', lock), holder }, place, intent, turn_time) end
      if call('exists', waiting_writer, waiting, turn) > 0 and call('hexists', lock, holder_id) == 0 then
        local refused = read_in_turn(t, not mode, place, intent)
        if refused then return refuse(t, refused, place, intent, turn_time) end
        forget(t, place)
        watch_expiry(t, lease)
      end
      add_reader(lock, reader, holder_id, lease)
      return 0`,
  }),
  // Replies { 0 }, with no holder, if it saw only dead readers and there are more to check.
  write: withTurns({
    keys: ['lock', 'marker', 'waiting_writer', 'sweep'],
    args: ['holder_id', 'lease', ...BID],
    grants: true,
    undeclaredKeys: true,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      local mode, holder = mode_of(lock)
      local refused
      if mode == 'write' and call('hexists', lock, holder_id .. ':write') == 0 then
        refused = { call('pttl', lock), holder }
      elseif mode == 'read' then
        local live = sweep_readers(lock, sweep, tag)
        if call('exists', lock) == 1 then
          if intent ~= 'try' then call('set', waiting_writer, holder_id, 'px', WAITING_WRITER_TTL) end
          refused = live and { call('pttl', lock), live } or { 0 }
        end
      end
      refused = wait_in_turn(t, refused, place, intent, turn_time, lease)
      if refused then return refused end
      call('hset', lock, 'mode', 'write', holder_id .. ':write', '1')
      lengthen(lock, lease)
      call('del', waiting_writer)
      return 0`,
  }),
  // Renewal and release serve both halves, since a downgrade may have run without its reply arriving.
  renew: {
    keys: ['lock', 'reader'],
    args: ['holder_id', 'lease'],
    lua: `
      if call('hexists', lock, holder_id .. ':write') == 0 then
        if call('hexists', lock, holder_id) == 0 or call('exists', reader) == 0 then return 0 end
        lengthen(reader, lease)
      end
      lengthen(lock, lease)
      return 1`,
  },
  downgrade: withTurns({
    keys: ['lock', 'reader'],
    args: ['holder_id', 'channel'],
    lua: `
      if call('hdel', lock, holder_id .. ':write') == 0 then return call('hexists', lock, holder_id) end
      add_reader(lock, reader, holder_id, math.max(call('pttl', lock), 1))
      publish(channel, '1')
      if call('exists', turn) == 0 then begin_reading(t) end
      return 1`,
  }),
  release: withTurns({
    keys: ['lock', 'reader', 'waiting_writer', 'sweep'],
    args: ['holder_id', 'keep_for', 'channel', 'place', 'turn_time'],
    undeclaredKeys: true,
    lua: `
      local was_reading = call('del', reader) == 1
      if call('get', waiting_writer) == holder_id then
        call('del', waiting_writer)
        publish(channel, '1')
        alert_first(t, '0')
      end
      local was_writer = call('hdel', lock, holder_id .. ':write') == 1
      if not was_writer and call('hdel', lock, holder_id) == 0 then return -1 end

      if was_writer and keep_for == '0' then
        call('del', lock)
      elseif was_writer then
        call('hset', lock, holder_id .. ':0:write', '1')
        call('pexpire', lock, keep_for)
      elseif not is_sweep_paused(lock, sweep) then
        sweep_readers(lock, sweep, tag)
      end
      local is_free, reply = call('exists', lock) == 0, 0
      local heard = (was_writer or is_free) and publish(channel, was_writer and '1' or '0')
      if is_free then reply = call_next(t, heard, place, turn_time) else watch_expiry(t, call('pttl', lock)) end
      return (was_writer or was_reading) and reply or -1`,
  }),
  evict: withTurns({
    keys: ['lock'],
    args: ['holders', 'channel'],
    undeclaredKeys: true,
    lua: `
      local removed = 0
      for _, holder in ipairs(cjson.decode(holders)) do
        removed = removed + call('hdel', lock, holder)
        call('del', tag .. ':' .. holder .. ':rwlock_timeout:1')
      end
      if removed == 0 then return 0 end
      if call('hlen', lock) == 1 then call('del', lock) end
      publish(channel, '1')
      if call('exists', lock) == 0 then current_turn(t) end
      return removed`,
  }),
});
