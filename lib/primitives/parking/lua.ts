import { defineScript } from '../../redis/script.js';
import { TOKEN_HELPERS } from '../fenced/lua.js';
import { freeing, MUTEX_HELPERS } from '../plain/lua.js';

/** The reply of `park`, `prolong` and `resume` if none of their ids holds the lock. */
export const GONE = -2;

const HELPERS = `
local function is_held_by(lock, holder_id)
  return call('type', lock).ok == 'hash' and call('hexists', lock, holder_id) == 1
end

-- Waiters are woken because they sleep until the expiry that they last saw, and the new one may be sooner.
local function swap(t, from, to, lease)
  call('hdel', t.lock, from)
  call('hset', t.lock, to, '1')
  call('pexpire', t.lock, lease)
  publish(t.channel, '0')
  watch_expiry(t, lease)
end

-- Nobody else has had the lock, so the counter is still its token. If it was deleted, the clock gives a higher one.
local function kept_token(lock, counter, counter_ttl)
  local time = call('time')
  local token = tonumber(call('get', counter)) or time[1] * 1000000 + time[2]
  call('set', counter, string.format('%.0f', token))
  expire_counter(lock, counter, counter_ttl)
  return token
end

local function free(t, holder_id)
  if drop(t.lock, holder_id, '0') then pass_on(t, '0', '') end
end
`;

const KEYS = ['lock', 'counter', 'label'];
const ARGS = ['holder_id', 'parked_id', 'counter_ttl'];

/**
 * `parked_until` remembers for a while when a resumed lock would have expired, in case it has to be parked again.
 * Its `label` stays as long. That is a key of its own, because a lock with a second field would be no lock.
 */
export const parking = defineScript(MUTEX_HELPERS + TOKEN_HELPERS + HELPERS, {
  park: freeing({
    keys: KEYS,
    args: [...ARGS, 'lease', 'label_text'],
    grants: true,
    lua: `
      if is_held_by(lock, holder_id) then
        swap(t, holder_id, parked_id, lease)
        if label_text ~= '' then call('set', label, label_text, 'px', lease) end
      elseif is_held_by(lock, parked_id) then
        -- A repeat adds no time. It writes all the same, so that the replica check that follows covers the first copy.
        call('hset', lock, parked_id, '1')
      else
        return ${GONE}
      end
      expire_counter(lock, counter, counter_ttl)
      return 0`,
  }),
  // Replies with the token or 0, and how much more than `lease` the lock has left.
  prolong: freeing({
    keys: KEYS,
    args: [...ARGS, 'lease', 'kind'],
    grants: true,
    lua: `
      if not is_held_by(lock, parked_id) then return ${GONE} end
      lengthen(lock, lease)
      lengthen(label, lease)
      -- As in park, for the replica check.
      call('hset', lock, parked_id, '1')
      return { kind == 'fenced' and kept_token(lock, counter, counter_ttl) or 0, call('pttl', lock) - lease }`,
  }),
  // Both ids go in one step, so that a late copy of `park` cannot come in between.
  discard: freeing({
    keys: KEYS,
    args: ARGS,
    lua: `
      local holder = is_held_by(lock, holder_id) and holder_id or is_held_by(lock, parked_id) and parked_id
      if not holder then return 0 end
      free(t, holder)
      call('del', label)
      expire_counter(lock, counter, counter_ttl)
      return 1`,
  }),
  // `earlier_id` is the same caller's previous claim, which was granted and may not have been handed back yet.
  resume: freeing({
    keys: [...KEYS, 'parked_until', 'marker'],
    args: [...ARGS, 'lease', 'kind', 'earlier_id', 'memory'],
    grants: true,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      if is_held_by(lock, parked_id) then
        local deadline = clock() + call('pttl', lock)
        swap(t, parked_id, holder_id, lease)
        call('set', parked_until, string.format('%.0f', deadline), 'px', memory)
        call('pexpire', label, memory)
      elseif earlier_id ~= '' and is_held_by(lock, earlier_id) then
        swap(t, earlier_id, holder_id, lease)
      elseif is_held_by(lock, holder_id) then
        take(lock, holder_id, lease)
      else
        return { ${GONE} }
      end
      return kind == 'fenced' and kept_token(lock, counter, counter_ttl) or 0`,
  }),
  repark: freeing({
    keys: [...KEYS, 'parked_until'],
    args: ARGS,
    lua: `
      if not is_held_by(lock, holder_id) then return 0 end
      local left = (tonumber(call('get', parked_until)) or 0) - clock()
      if left > 0 then
        swap(t, holder_id, parked_id, string.format('%.0f', left))
        call('pexpire', label, string.format('%.0f', left))
      else
        free(t, holder_id)
      end
      expire_counter(lock, counter, counter_ttl)
      return 1`,
  }),
});
