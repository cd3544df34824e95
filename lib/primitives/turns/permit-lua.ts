import { type Definition } from '../../redis/script.js';
import { lookoutKey } from './keys.js';
import { QUEUE_HELPERS, withTurns } from './lua.js';

/** The replies of a grant whose place has gone to the back of the queue, for its other callers. */
const REJOINED = -1;
export const REJOINED_AS_LOOKOUT = -2;

/** Tells the lookout that the release which it hears next has called the next in turn itself. */
export const ECHO = 'echo';

/**
 * Turns at a semaphore. A place's id ends in how many permits it needs, and its turn keeps those for it. As many turns
 * run at once as the free permits allow.
 *
 * Freed permits gather for a large request that has come to the front, but only while their number keeps rising. Then
 * smaller requests pass it for a while, and its next try is twice as patient. So it is met if it can be, and it cannot
 * deadlock with a holder that waits for a smaller one.
 */
export const PERMIT_TURN_HELPERS = `${QUEUE_HELPERS}
local GATHERER_TTL = 1500

local function need_of(place)
  return tonumber(place:match(':%d+:(%d+)$')) or 1
end

local function look_again(t, ms)
  if not t.retry_in or ms < t.retry_in then t.retry_in = ms end
end

local function numbers_in(t, field)
  local a, b, c = (call('hget', t.notes, field) or ''):match('(%d+) ?(%d*) ?(%d*)')
  return tonumber(a), tonumber(b), tonumber(c)
end

-- Permits that bodies hold are sure to come back. A semaphore's may not, so each failure there earns a far longer rest.
local function rest_after(patience, is_sure)
  return is_sure and 3000 or 4 * patience * patience / 1000
end

-- The rests that follow the tries of other sizes, and the fewest permits found by a try whose rest has begun.
local function other_rests(t, need)
  local rests, fewest = '', math.huge
  local noted = call('hget', t.notes, 'resting') or ''
  for rest, ends, begins, size, most in noted:gmatch('((%d+) (%d+) (%d+) (%d+);)') do
    if tonumber(ends) > clock() and tonumber(size) ~= need then
      rests = rests .. rest
      if tonumber(begins) <= clock() then fewest = math.min(fewest, tonumber(most)) end
    end
  end
  return rests, fewest
end

-- Whether the spare permits are kept for a place that needs more. All requests of one size share their tries.
local function gathers(t, place, spare)
  local now, need = clock(), need_of(place)
  local alive_until, is_sure = numbers_in(t, place .. ':gathering')
  if (alive_until or 0) <= now then return false end
  if t.held and need > tonumber(call('get', t.counter)) + call('zcard', t.held) then return false end
  is_sure = is_sure == 1

  local ends, patience, most = numbers_in(t, 'size ' .. need)
  local rests, fewest = other_rests(t, need)
  if not ends or ends <= now then
    local may_begin = t.is_refill and need <= fewest
    if not may_begin or ends and now < ends + rest_after(patience, is_sure) then return false end
    patience, most = patience and 2 * patience or is_sure and 30000 or 1000, 0
  end
  if spare > most then
    ends = now + patience
    note(t, 'size ' .. need, string.format('%.0f %.0f %.0f', ends, patience, spare))
    local rest_ends = ends + math.min(rest_after(patience, is_sure), 4 * patience)
    note(t, 'resting', rests .. string.format('%.0f %.0f %.0f %.0f;', rest_ends, ends, need, spare))
  end
  look_again(t, math.min(ends, alive_until) - now)
  return true
end

-- A request of this size has been met, so the next starts afresh.
local function end_gathering(t, need)
  if (numbers_in(t, 'size ' .. need) or 0) > clock() then note(t, 'resting', (other_rests(t, need))) end
  call('hdel', t.notes, 'size ' .. need)
end

-- Calls those that the free permits are enough for, and stops at the caller. Returns how many are left for it.
local function share_out(t, spare, caller)
  local now, position, watcher = clock(), 0, nil
  local turns = call('zrange', t.called, 0, -1, 'withscores')
  for i = 1, #turns, 2 do
    if tonumber(turns[i + 1]) <= now then
      forget(t, turns[i])
    else
      spare = spare - need_of(turns[i])
      look_again(t, turns[i + 1] - now)
    end
  end
  -- Only a refill can let in anyone far back, so other calls need not look far.
  while spare > 0 and position < (t.is_refill and MOST_SKIPPED or 8) do
    local place, score, behind = place_at(t, position)
    if not place or place == caller and need_of(place) <= spare then break end
    if need_of(place) <= spare then
      local turn_time = summon(t, place, score)
      call('zadd', t.called, now + turn_time, place)
      lengthen(t.called, turn_time)
      look_again(t, turn_time)
      spare, watcher = spare - need_of(place), behind
    elseif gathers(t, place, spare) then
      spare, t.is_gathering = 0, true
    else
      position = position + 1
    end
  end
  -- Those that were called may never come.
  if watcher then notify(t, watcher, 'next') end
  return spare
end

-- Announces free permits, and calls those who can have them. Java wakes as many threads as the message says, and
-- throws on a negative one. Returns how many clients heard.
local function offer(t, available)
  if available <= 0 then return 0 end
  local is_awaited = call('exists', t.waiting) == 1
  local lookout = is_awaited and call('get', t.lookout)
  if lookout then notify(t, lookout, '${ECHO}') end
  local heard, ours = publish(t.channel, string.format('%.0f', available)), lookout and 1 or 0
  if is_awaited then
    t.has_outsiders = heard > ours and (subscribers(t.channel) or heard) > ours
    t.is_refill = true
    share_out(t, available)
  end
  return heard
end

local function may_take(t, available, need, place, intent)
  if call('exists', t.waiting, t.called) == 0 or call('zscore', t.called, place) then return available >= need end
  if share_out(t, available, place) >= need then return true end
  return (intent == 'try' or intent == 'jump') and available >= need and not t.is_gathering and not kept_place(t)
end

-- Queues a place. Returns when it should ask again, and whether it is the lookout.
local function wait_for_permits(t, place, intent, turn_time, is_sure)
  if need_of(place) > 1 then
    note(t, place .. ':gathering', string.format('%.0f %s', clock() + GATHERER_TTL + turn_time, is_sure))
  end
  local is_lookout = (call('get', t.lookout) or place) == place
  if is_lookout then call('set', t.lookout, place, 'px', KEPT_TTL) end
  return join(t, place, intent, turn_time, t.retry_in or -1), is_lookout
end

-- The last in the queue will be there the longest.
local function relieve_lookout(t, place)
  if call('get', t.lookout) ~= place then return end
  call('del', t.lookout)
  local last = call('zrange', t.waiting, -1, -1)[1]
  if last then notify(t, last, '0') end
end

-- The reply that refuses an acquire. Its third field is 1 for the lookout.
local function refuse_permits(t, is_free, place, intent, turn_time, is_sure)
  local retry_in, is_lookout = t.retry_in or -1, false
  if intent ~= 'try' then retry_in, is_lookout = wait_for_permits(t, place, intent, turn_time, is_sure) end
  return { retry_in, is_free and NOT_OUR_TURN or '', is_lookout and 1 or 0 }
end

-- The reply of a grant that has left 'available' permits. 'has_more' is '1' if callers wait behind this one.
local function end_wait(t, available, place, turn_time, is_sure, has_more)
  if has_more == '0' and call('exists', t.waiting, t.called) == 0 then return 0 end
  forget(t, place)
  if need_of(place) > 1 then end_gathering(t, need_of(place)) end
  local spare = available > 0 and share_out(t, available) or 0
  if has_more == '0' or spare >= need_of(place) then
    relieve_lookout(t, place)
    return 0
  end
  local _, is_lookout = wait_for_permits(t, place, 'join', turn_time, is_sure)
  return is_lookout and ${REJOINED_AS_LOOKOUT} or ${REJOINED}
end
`;

/** What follows a semaphore's `BID`. `is_sure` is 1 for permits that bodies hold. */
export const PERMIT_BID = ['is_sure', 'has_more'];

/** As `withTurns`, for an operation with a `counter`, and with the permits that are `held` if they have ids. */
export function withPermitTurns(definition: Definition): Definition {
  return withTurns({ ...definition, helperKeys: { ...definition.helperKeys, lookout: lookoutKey } });
}
