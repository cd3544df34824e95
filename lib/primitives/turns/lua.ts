import type { Definition } from '../../redis/script.js';
import { TURN_KEYS } from './keys.js';

/** How long a place has to come, once it has been called. */
export const TURN_TIME = 250;

/** Stands for the holder in the refusal of a name that is free, but somebody else's to take. */
export const NOT_OUR_TURN = 'turn';

/** The place of Redisson's fair queue, which takes its turns as one process does. */
export const FAIR = 'fair';

/**
 * What an attempt says of itself: its place, how long a turn it needs, and one of these intents.
 *
 * - `try` will not wait. It takes a free name out of turn, unless that turn is kept.
 * - `jump` does the same, and takes a place if it is refused.
 * - `join` waits for its turn, and `stay` believes that it has a place already.
 * - `along` is a reader that goes in with its process's first.
 */
export const BID = ['place', 'intent', 'turn_time'];

/** Gives an operation the queue's keys, and the table `t` that the helpers take: its keys and channel, by name. */
export function withTurns(definition: Definition): Definition {
  const { keys, args = [], channels = {}, lua } = definition;
  const helperKeys = { ...definition.helperKeys, ...TURN_KEYS };
  const names = [...keys, ...Object.keys({ ...helperKeys, ...channels }), ...args.filter((arg) => arg === 'channel')];
  const fields = names.filter((name) => name !== 'marker').map((name) => `${name} = ${name}`);
  return { ...definition, helperKeys, lua: `local t = { ${fields.join(', ')} }\n${lua}` };
}

/**
 * The queue of processes, as every kind has it. It only decides whose turn it is: exclusion rests on Redisson's keys.
 * A place is told 'turn', 'yield' (its turn, but let those with no place race first), 'next' (look again when a turn
 * could have run out), or within how many milliseconds to look again.
 */
export const QUEUE_HELPERS = `
local TURN_TIME, LONG_TURN_TIME, POLL_INTERVAL = ${TURN_TIME}, 1000, 1000
local QUEUE_TTL, KEPT_TTL, MOST_SKIPPED = 5000, 3000, 100
local FAIR, READERS, NOT_OUR_TURN = '${FAIR}', 'readers', '${NOT_OUR_TURN}'

-- Nil if the server will not say. Unlike what PUBLISH replies, this leaves out pattern subscribers.
local function subscribers(channel)
  local plain = ARGV[1] ~= 'sharded' and tonumber(try('pubsub', 'numsub', channel)[2])
  local sharded = ARGV[1] ~= 'plain' and tonumber(try('pubsub', 'shardnumsub', channel)[2])
  if plain or sharded then return math.max(plain or 0, sharded or 0) end
end

-- A name's last use may have been as another kind, so a script with no fair queue can meet that queue's place.
local function notify(t, place, text)
  if place ~= FAIR then return publish(t.turn .. ':' .. place, text) end
  local head = t.fair_queue and call('lindex', t.fair_queue, 0)
  if head then publish(t.channel .. ':' .. head, '0') end
end

-- Has the first in the queue look again, since what it is waiting for has changed.
local function alert_first(t, text)
  local place = call('zrange', t.waiting, 0, 0)[1]
  if place then notify(t, place, text) end
end

-- No message announces an expiry, and the next poll would be too late for this one.
local function watch_expiry(t, ms)
  if tonumber(ms) >= 0 and tonumber(ms) < POLL_INTERVAL then alert_first(t, string.format('%d', ms)) end
end

-- Having no subscriber shows that only of a place that was seen with one: a proxy may count none of them.
local function is_gone(t, place, score)
  if place == FAIR then return not t.fair_queue or call('exists', t.fair_queue) == 0 end
  return score % 1 >= 0.5 and subscribers(t.turn .. ':' .. place) == 0
end

-- Gives the place at a position, its score and the place behind it. Drops those that are gone.
local function place_at(t, position)
  for skipped = 0, MOST_SKIPPED do
    local place, score, behind = unpack(call('zrange', t.waiting, position, position + 1, 'withscores'))
    if not place or skipped == MOST_SKIPPED or not is_gone(t, place, score) then return place, score, behind end
    call('zrem', t.waiting, place)
  end
end

local function note(t, field, value)
  call('hset', t.notes, field, value)
  call('pexpire', t.notes, QUEUE_TTL)
end

-- Takes a place out of the queue and tells it to come. Returns how long it has.
local function summon(t, place, score)
  call('zrem', t.waiting, place)
  notify(t, place, t.has_outsiders and 'yield' or 'turn')
  if score % 0.5 == 0 then return TURN_TIME end
  local turn_time = call('hget', t.notes, place)
  call('hdel', t.notes, place)
  return math.max(tonumber(turn_time) or 0, LONG_TURN_TIME)
end

-- Returns whether the place had been called.
local function end_turn(t, place)
  local whose = call('get', t.turn)
  if whose == place then return call('del', t.turn) == 1 end
  if call('zrem', t.called, place) == 0 then return false end
  if whose == READERS and call('exists', t.called) == 0 then call('del', t.turn) end
  return true
end

-- Removes every trace of a place. Returns whether it had been called.
local function forget(t, place)
  if call('exists', t.kept, t.notes) > 0 then
    if call('get', t.kept) == place then call('del', t.kept) end
    call('hdel', t.notes, place, place .. ':gathering')
  end
  local was_called = end_turn(t, place)
  if not was_called then call('zrem', t.waiting, place) end
  return was_called
end

-- The place whose next turn is kept, if it is still waiting or has been called.
local function kept_place(t)
  local place = call('get', t.kept)
  if not place or call('get', t.turn) == place or call('zscore', t.called, place) then return place end
  local score = call('zscore', t.waiting, place)
  return score and not is_gone(t, place, score) and place
end

local function score_at(t, position)
  return tonumber(call('zrange', t.waiting, position, position, 'withscores')[2])
end

-- Puts a place in the queue, or keeps it there. Returns when it should ask again unprompted, or -1 for no need.
local function join(t, place, intent, turn_time, retry_in)
  local score = tonumber(call('zscore', t.waiting, place))
  local is_subscribed = (subscribers(t.turn .. ':' .. place) or 0) > 0
  local is_far = tonumber(turn_time) > TURN_TIME
  local is_slow = is_far or score and score % 0.5 > 0
  if score then
    if call('get', t.kept) == place then call('pexpire', t.kept, KEPT_TTL) end
  elseif intent ~= 'join' and end_turn(t, place) then
    -- It came for its turn, and somebody had been quicker.
    score = (score_at(t, 0) or 1) - 1
    call('set', t.kept, place, 'px', KEPT_TTL)
  else
    score = (score_at(t, -1) or -1) + 1
    is_slow = is_slow or intent == 'stay'
    -- It missed its last turn, or may miss this one, so it looks again before a turn can run out.
    local soon = TURN_TIME * 0.6
    if (intent == 'stay' or not is_subscribed) and (retry_in < 0 or retry_in > soon) then retry_in = soon end
  end
  if is_far then note(t, place, turn_time) elseif is_slow then call('hdel', t.notes, place) end
  call('zadd', t.waiting, math.floor(score) + (is_subscribed and 0.5 or 0) + (is_slow and 0.25 or 0), place)
  call('pexpire', t.waiting, QUEUE_TTL)
  return retry_in
end

-- Passes on a refusal, and queues the attempt if it will wait.
local function refuse(t, refused, place, intent, turn_time)
  if intent ~= 'try' then refused[1] = join(t, place, intent, turn_time, refused[1]) end
  return refused
end
`;
