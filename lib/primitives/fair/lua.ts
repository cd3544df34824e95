import { defineScript } from '../../redis/script.js';
import { MUTEX, MUTEX_HELPERS } from '../plain/lua.js';

/**
 * `queue` and `deadlines` are Java's. A deadline is the one ahead plus an allowance, which its owner takes off
 * those behind when it leaves. That costs a pass over the queue, so it is done only with Java waiters present.
 * `beats` is ours: owner → "when its heartbeat lapses, the allowance it added".
 */
const QUEUE_HELPERS = `
local HEARTBEAT, MOST_EVICTIONS = 5000, 200

local function open_queue(queue, deadlines, beats, channel)
  local now = clock()
  local self = {}

  local function beat_of(waiter)
    local lapses, added = (call('hget', beats, waiter) or ''):match('(%d+) (%d+)')
    return tonumber(lapses), tonumber(added)
  end

  local function has_java_waiters()
    return call('llen', queue) > call('hlen', beats)
  end

  local function forget(waiter)
    call('lrem', queue, 1, waiter)
    call('zrem', deadlines, waiter)
    call('hdel', beats, waiter)
    if call('exists', queue) == 0 then call('del', beats) end
  end

  function self.leave(waiter)
    local _, added = beat_of(waiter)
    local position = added and added > 0 and has_java_waiters() and call('lpos', queue, waiter)
    if position then
      for _, behind in ipairs(call('lrange', queue, position + 1, -1)) do
        local deadline = (tonumber(call('zscore', deadlines, behind)) or now) - added
        if beat_of(behind) then deadline = math.max(deadline, now + added) end
        call('zadd', deadlines, deadline, behind)
      end
    end
    if added or call('zscore', deadlines, waiter) then forget(waiter) end
  end

  -- Evicts dead waiters from the front. Returns the first live one, how long it stays so, and whether any went.
  function self.head(caller)
    for evicted = 0, MOST_EVICTIONS do
      local waiter = call('lindex', queue, 0)
      if not waiter or waiter == caller then return waiter, 0, evicted > 0 end
      local lapses = beat_of(waiter) or tonumber(call('zscore', deadlines, waiter)) or 0
      if lapses > now or evicted == MOST_EVICTIONS then return waiter, math.max(lapses - now, 0), evicted > 0 end
      if beat_of(waiter) then self.leave(waiter) else forget(waiter) end
    end
  end

  -- Joins the queue, or shows that a waiter in it is alive.
  function self.stay(waiter, allowance, lock_ttl)
    local deadline = tonumber(call('zscore', deadlines, waiter))
    local _, added = beat_of(waiter)
    if not deadline then
      local last = call('lindex', queue, -1)
      added = last and (has_java_waiters() or not beat_of(last)) and allowance or 0
      deadline = added > 0 and (tonumber(call('zscore', deadlines, last)) or now) + added or 0
      call('rpush', queue, waiter)
    end
    deadline = math.max(deadline, now + math.max(lock_ttl, 0) + allowance)
    call('zadd', deadlines, deadline, waiter)
    call('hset', beats, waiter, string.format('%.0f %.0f', now + HEARTBEAT, added or 0))
    lengthen(beats, deadline - now)
  end

  -- With nobody queued, the base channel reaches anyone who waits for this name as a plain lock.
  function self.wake_head()
    local waiter = self.head()
    publish(waiter and channel .. ':' .. waiter or channel, '0')
  end

  return self
end
`;

const QUEUE_KEYS = ['lock', 'queue', 'deadlines', 'beats'];

export const fair = defineScript(MUTEX_HELPERS + QUEUE_HELPERS, {
  renew: MUTEX.renew,
  acquire: {
    keys: [...QUEUE_KEYS, 'marker'],
    args: ['owner', 'lease', 'channel', 'allowance'],
    grants: true,
    lua: `
      local refused = refusal(lock, marker, owner)
      if refused and not refused[2] then return refused end

      local waiters = open_queue(queue, deadlines, beats, channel)
      if not refused and call('exists', lock) == 0 then
        local head, lapses_in, is_new = waiters.head(owner)
        if head and head ~= owner then
          refused = { lapses_in, head }
          if is_new then publish(channel .. ':' .. head, '0') end
        end
      end
      if refused then
        if allowance ~= '0' then waiters.stay(owner, tonumber(allowance), call('pttl', lock)) end
        return refused
      end
      waiters.leave(owner)
      take(lock, owner, lease)
      return 0`,
  },
  // Also gives up a place in the queue. The queue sees to fairness, so the releaser has no one to stand back for.
  release: {
    keys: QUEUE_KEYS,
    args: ['owner', 'keep_for', 'channel'],
    lua: `
      local waiters = open_queue(queue, deadlines, beats, channel)
      local held = drop(lock, owner, keep_for)
      local was_head = not held and call('lindex', queue, 0) == owner
      if not held then waiters.leave(owner) end
      if held or (was_head and call('exists', lock) == 0) then waiters.wake_head() end
      return held and 0 or -1`,
  },
  evict: {
    keys: QUEUE_KEYS,
    args: ['holder', 'channel'],
    lua: `
      if not drop(lock, holder, '0') then return 0 end
      open_queue(queue, deadlines, beats, channel).wake_head()
      return 1`,
  },
});
