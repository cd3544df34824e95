import { lockChannel, queueKey } from '../../redis/keys.js';
import { type Definition, defineScript } from '../../redis/script.js';
import { QUEUE_HELPERS, withTurns } from './lua.js';

/** Turns at a lock: one place at a time, or all the readers' places together. */
export const TURN_HELPERS = `${QUEUE_HELPERS}
local function is_reader(place)
  return place:sub(-2) == ':r'
end

-- Calls every reading place but the caller's, which has come already. Returns the first of the other places.
local function call_readers(t, caller)
  local entries, longest, writer = call('zrange', t.waiting, 0, -1, 'withscores'), 0, nil
  for i = 1, #entries, 2 do
    local place, score = entries[i], entries[i + 1]
    if not is_reader(place) then
      writer = writer or not is_gone(t, place, score) and place
    elseif place == caller or is_gone(t, place, score) then
      t.is_called = t.is_called or place == caller
      call('zrem', t.waiting, place)
    else
      longest = math.max(longest, summon(t, place, score))
      call('zadd', t.called, 0, place)
    end
  end
  if longest > 0 then
    call('set', t.turn, READERS, 'px', longest)
    call('pexpire', t.called, longest)
  end
  return writer
end

-- Readers who come later stay out for the writer who is next.
local function begin_reading(t, caller)
  local writer = call_readers(t, caller)
  if not writer then return end
  call('set', t.kept, writer, 'px', KEPT_TTL)
  notify(t, writer, 'next')
end

-- For a free lock. Returns whose turn it is, and calls the first in the queue if it is nobody's.
local function current_turn(t, caller)
  local whose = call('get', t.turn)
  if whose then return whose end
  local place, score, behind = place_at(t, 0)
  if place and is_reader(place) then
    begin_reading(t, caller)
    return READERS
  end
  if not place or place == caller then return place end
  call('set', t.turn, place, 'px', summon(t, place, score))
  -- The place that was called may never come.
  if behind and not t.is_watched then notify(t, behind, 'next') end
  return place
end

-- Joins the queue while it is the turn of 'whose'. A writer that comes during the readers' turn is next.
local function join_behind(t, whose, place, intent, turn_time, retry_in)
  local kept = whose == READERS and kept_place(t)
  retry_in = join(t, place, intent, turn_time, retry_in)
  if whose == READERS and (not kept or is_reader(kept)) then call('set', t.kept, place, 'px', KEPT_TTL) end
  return retry_in
end

-- Takes an acquire's refusal, or nil if the lock is free or its own. Returns the reply that refuses it, if any.
local function wait_in_turn(t, refused, place, intent, turn_time, lease)
  if refused then return refused[2] and refuse(t, refused, place, intent, turn_time) or refused end
  local jumps = intent == 'try' or intent == 'jump'
  if (not jumps or call('exists', t.kept) == 1) and call('exists', t.lock) == 0 then
    local whose = current_turn(t, place)
    if whose and whose ~= place and (not jumps or (kept_place(t) or place) ~= place) then
      local time_left = call('pttl', t.turn)
      return { intent == 'try' and time_left or join_behind(t, whose, place, intent, turn_time, time_left), NOT_OUR_TURN }
    end
  end
  -- With no queue nothing is written here, so a full Redis refuses the grant that follows.
  if call('exists', t.waiting, t.turn) == 0 then return end
  forget(t, place)
  watch_expiry(t, lease)
end

-- How many listen for a release that 'heard' clients got word of. They have no place, and will race for the lock.
local function outsiders(channel, heard)
  return heard > 0 and subscribers(channel) or heard
end

-- After a release. 'place' is the releaser's if it has more callers, and otherwise empty. Replies with how many will
-- race, or with a list if somebody has been called: { ms until worth asking } if the releaser has queued, or else { }.
local function call_next(t, heard, place, turn_time)
  local racers = outsiders(t.channel, heard)
  -- A releaser that queues again watches over the turn itself, which spares waking another process.
  t.has_outsiders, t.is_watched = racers > 0, place ~= ''
  local whose = current_turn(t, place)
  if not whose or whose == place then return racers end
  if place == '' then return {} end
  return { join_behind(t, whose, place, 'join', turn_time, call('pttl', t.turn)) }
end
`;

/** As `withTurns`, for a name that fair callers may be waiting for too. */
export function withMutexTurns(definition: Definition): Definition {
  const helperKeys = { ...definition.helperKeys, fair_queue: queueKey };
  return withTurns({ ...definition, helperKeys, channels: { channel: lockChannel } });
}

export const { leave } = defineScript(TURN_HELPERS, {
  leave: withMutexTurns({
    keys: ['lock'],
    args: ['place'],
    lua: `
      local was_ahead = call('zrank', waiting, place) == 0 or call('get', kept) == place
      local was_called = forget(t, place)
      if (was_called or was_ahead) and call('exists', lock, turn) == 0 then
        current_turn(t)
      elseif was_called or was_ahead then
        alert_first(t, '0')
      elseif call('exists', turn) == 1 then
        -- It may have been the releaser, who watches over that turn.
        alert_first(t, 'next')
      end
      return 1`,
  }),
});
