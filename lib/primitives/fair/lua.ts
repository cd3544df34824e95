import { markerKey } from '../../redis/keys.js';
import { defineScript } from '../../redis/script.js';
import { freeing, MUTEX_HELPERS, RENEW } from '../plain/lua.js';
import { BID } from '../turns/lua.js';

/**
 * `fair_queue` and `deadlines` are Java's. A Java waiter's deadline is the one ahead of it plus an allowance, which it
 * takes off everyone behind when it leaves. Java evicts a waiter whose deadline has passed, so a Node waiter behind
 * a Java one needs an allowance too. Node waiters next to one another share one: the first adds it, each hands it
 * to the next as it leaves, and only the last takes it off those behind.
 *
 * `beats` is private. It maps each Node waiter to "when its heartbeat lapses, the allowance that it answers for".
 * Only the waiter at the front is ever evicted, so a process keeps just its first waiter's heartbeat going.
 */
const HELPERS = `
local HEARTBEAT = 5000
local MOST_EVICTIONS = 200
local SPARE_ALLOWANCES = 100

-- Nil for a Java waiter.
local function beat_of(t, waiter)
  local lapses, added = (call('hget', t.beats, waiter) or ''):match('(%d+) (%d+)')
  return tonumber(lapses), tonumber(added)
end

local function set_beat(t, waiter, lapses, added)
  call('hset', t.beats, waiter, string.format('%.0f %.0f', lapses, added))
end

local function deadline_of(t, waiter)
  return tonumber(call('zscore', t.deadlines, waiter))
end

-- Returns whether Java waiters are queued. They never renew the keys, so with them the keys must not expire.
local function persist_for_java(t)
  if call('llen', t.fair_queue) <= call('hlen', t.beats) then return false end
  call('persist', t.fair_queue)
  call('persist', t.deadlines)
  return true
end

-- Reads pages that double in size, so the cost is in proportion to the position.
local function position_of(t, waiter)
  local from, size = 0, 4
  repeat
    local page = call('lrange', t.fair_queue, from, from + size - 1)
    for i, each in ipairs(page) do
      if each == waiter then return from + i - 1 end
    end
    from, size = from + size, size * 2
  until #page == 0
end

-- Hands a leaving waiter's allowance to the Node waiter that shares it, or else takes it off everyone behind.
local function return_allowance(t, waiter, added)
  local position = position_of(t, waiter)
  local next_waiter = position and call('lindex', t.fair_queue, position + 1)
  if not next_waiter then return end
  local lapses, next_added = beat_of(t, next_waiter)
  if next_added == 0 then return set_beat(t, next_waiter, lapses, added) end

  for _, behind in ipairs(call('lrange', t.fair_queue, position + 1, -1)) do
    local deadline = (deadline_of(t, behind) or t.now) - added
    if beat_of(t, behind) then deadline = math.max(deadline, t.now + added) end
    call('zadd', t.deadlines, deadline, behind)
  end
end

-- 'from_back' says that the waiter is likely to be near the back.
local function remove_waiter(t, waiter, from_back)
  local _, added = beat_of(t, waiter)
  if persist_for_java(t) and added and added > 0 then return_allowance(t, waiter, added) end
  call('lrem', t.fair_queue, from_back and -1 or 1, waiter)
  call('zrem', t.deadlines, waiter)
  call('hdel', t.beats, waiter)
  if call('exists', t.fair_queue) == 0 then call('del', t.beats) end
end

local function leave_queue(t, waiter, from_back)
  if beat_of(t, waiter) or deadline_of(t, waiter) then remove_waiter(t, waiter, from_back) end
end

-- Evicts dead waiters from the front. Returns the first live one, how long it counts as live, and whether any went.
local function head_of(t, caller)
  for evicted = 0, MOST_EVICTIONS do
    local waiter = call('lindex', t.fair_queue, 0)
    if not waiter or waiter == caller then return waiter, 0, evicted > 0 end
    local lapses = beat_of(t, waiter) or deadline_of(t, waiter) or 0
    if lapses > t.now or evicted == MOST_EVICTIONS then return waiter, math.max(lapses - t.now, 0), evicted > 0 end
    remove_waiter(t, waiter)
  end
end

-- The keys outlive the deadline by many allowances, for waiters who join after this one dies and do not renew them.
-- Both expire at one instant, since Java never evicts a waiter that has no deadline.
local function expire_queue(t, deadline, allowance)
  if persist_for_java(t) then return end
  local expiry = deadline + SPARE_ALLOWANCES * allowance
  if call('pttl', t.fair_queue) > expiry - t.now then return end
  call('pexpireat', t.fair_queue, expiry)
  call('pexpireat', t.deadlines, expiry)
end

-- Joins the queue, or shows that a waiter in it is alive.
local function stay_in_queue(t, waiter, allowance, lock_ttl)
  local deadline = deadline_of(t, waiter)
  local _, added = beat_of(t, waiter)
  if not deadline then
    local last = call('lindex', t.fair_queue, -1)
    added = last and not beat_of(t, last) and allowance or 0
    deadline = (last and deadline_of(t, last) or t.now) + added
    call('rpush', t.fair_queue, waiter)
  end
  deadline = math.max(deadline, t.now + math.max(lock_ttl, 0) + allowance)
  call('zadd', t.deadlines, deadline, waiter)
  set_beat(t, waiter, t.now + HEARTBEAT, added or 0)
  lengthen(t.beats, deadline - t.now)
  expire_queue(t, deadline, allowance)
end

-- Shows that another waiter of the caller's process is alive, if it is still in the queue.
local function vouch_for(t, waiter, allowance)
  if waiter ~= '' and deadline_of(t, waiter) then stay_in_queue(t, waiter, allowance, call('pttl', t.lock)) end
end

-- Only a process's first waiter asks, so its later ones, from 'next_id' on, must not be ahead of it. That happens after
-- a pause, an outage or a grant that was handed back.
local function restore_order(t, waiter, next_id, allowance)
  local head = call('lindex', t.fair_queue, 0) or ''
  local process, serial = next_id:match('^(.*:)(%d+)$')
  if head == waiter or head:sub(1, #process) ~= process then return end
  if (tonumber(head:sub(#process + 1)) or 0) < tonumber(serial) then return end
  leave_queue(t, waiter)
  call('lpush', t.fair_queue, waiter)
  call('zadd', t.deadlines, t.now, waiter)
  stay_in_queue(t, waiter, allowance, 0)
end

-- For a lock that has been freed, or whose first waiter has gone.
local function wake_next(t, keep_for)
  local waiter = head_of(t)
  local shares_turns = call('exists', t.waiting, t.turn) > 0
  if waiter then persist_for_java(t) elseif shares_turns then forget(t, FAIR) end
  if shares_turns and call('exists', t.lock) == 0 then
    queue_fair_head(t)
    if call('get', t.turn) == FAIR then notify(t, FAIR) else call_next(t, 0, '') end
  elseif waiter then
    notify(t, FAIR)
  end
  if keep_for ~= '0' then watch_expiry(t, keep_for) end
  -- The base channel reaches those who wait for this name as a plain lock, and have no place to be called from.
  if not waiter or not shares_turns then publish(t.channel, '0') end
end
`;

// `next_id` and `last_id` are the waiters of the same process that this attempt vouches for, or empty.
const acquire = freeing({
  keys: ['lock'],
  helperKeys: { marker: markerKey },
  args: ['holder_id', 'lease', 'allowance', 'next_id', 'last_id', ...BID],
  grants: true,
  lua: `
      local refused = refusal(lock, marker, holder_id)
      local is_late_copy = refused and not refused[2]
      if is_late_copy then return refused end

      t.now = clock()
      local waits, is_repeat = intent ~= 'try', not refused and call('exists', lock) == 1
      local has_followers = waits and next_id ~= '' and not is_repeat
      local was_evicted = has_followers and not deadline_of(t, holder_id)
      if has_followers then restore_order(t, holder_id, next_id, allowance) end
      local head = call('lindex', fair_queue, 0)
      if not refused and not is_repeat then
        local lapses_in, is_new
        head, lapses_in, is_new = head_of(t, holder_id)
        if head and head ~= holder_id then
          refused = { lapses_in, head }
          if is_new then notify(t, FAIR) end
        end
      end
      if (head or holder_id) == holder_id and not is_repeat and call('exists', waiting, turn, called) > 0 then
        refused = wait_in_turn(t, refused, FAIR, intent, turn_time, lease)
        if not refused then call('del', called) end
      end
      if refused then
        if waits then stay_in_queue(t, holder_id, allowance, call('pttl', lock)) end
        -- A Java waiter's deadline is reckoned from that of the last in the queue.
        vouch_for(t, last_id, allowance)
        return { refused[1], refused[2], was_evicted and 1 or 0 }
      end
      leave_queue(t, holder_id)
      take(lock, holder_id, lease)
      vouch_for(t, next_id, allowance)
      if tonumber(lease) < POLL_INTERVAL then notify(t, FAIR) end
      return 0`,
});

export const fair = defineScript(MUTEX_HELPERS + HELPERS, {
  renew: RENEW,
  acquire,
  // The first waiter's attempt, which is also its heartbeat, must not wait behind a burst of newcomers.
  acquireAgain: { ...acquire, isUrgent: true },
  // Also gives up a place in the queue. It reports no listeners, because the queue decides who goes next.
  release: freeing({
    keys: ['lock'],
    args: ['holder_id', 'keep_for', 'allowance', 'next_id', 'is_last'],
    lua: `
      t.now = clock()
      local held = drop(lock, holder_id, keep_for)
      local was_head = not held and call('lindex', fair_queue, 0) == holder_id
      if not held then leave_queue(t, holder_id, is_last == '1' and not was_head) end
      vouch_for(t, next_id, allowance)
      if held or was_head then wake_next(t, keep_for) end
      return held and 0 or -1`,
  }),
  evict: freeing({
    keys: ['lock'],
    args: ['holder'],
    lua: `
      if not drop(lock, holder, '0') then return 0 end
      t.now = clock()
      wake_next(t, '0')
      return 1`,
  }),
});
