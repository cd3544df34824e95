import { markerKey, tokenKey } from '../../redis/keys.js';
import { defineScript } from '../../redis/script.js';
import { freeing, MUTEX_HELPERS } from '../plain/lua.js';
import { withMutexTurns } from '../turns/lock-lua.js';
import { BID } from '../turns/lua.js';

export const TOKEN_HELPERS = `
-- Has the counter expire counter_ttl after the lock does. With 0 it stays for ever.
local function expire_counter(lock, counter, counter_ttl)
  if counter_ttl == '0' then return end
  -- A counter that is ahead of the clock stays until the clock has passed it, or the next token would be smaller.
  local ahead = math.ceil((tonumber(call('get', counter)) or 0) / 1000) - clock()
  call('pexpire', counter, math.max(call('pttl', lock), ahead, 0) + counter_ttl)
end
`;

export const fenced = defineScript(MUTEX_HELPERS + TOKEN_HELPERS, {
  acquire: withMutexTurns({
    keys: ['lock'],
    helperKeys: { marker: markerKey, counter: tokenKey },
    args: ['holder_id', 'lease', 'counter_ttl', ...BID],
    grants: true,
    lua: `
      if call('exists', lock, marker, waiting, turn) > 0 then
        local refused = wait_in_turn(t, refusal(lock, marker, holder_id), place, intent, turn_time, lease)
        if refused then return refused end
      end

      local last = tonumber(call('get', counter) or 0)
      if not last or last >= 2 ^ 53 - 1 then conflict('it has a token counter that is not an integer below 2^53') end
      local token = last
      if last == 0 or call('hexists', lock, holder_id) == 0 then
        -- The clock keeps tokens rising when the counter is lost or rolled back.
        local time = call('time')
        token = math.max(last + 1, time[1] * 1000000 + time[2])
      end
      call('set', counter, string.format('%.0f', token))
      take(lock, holder_id, lease)
      expire_counter(lock, counter, counter_ttl)
      return token`,
  }),
  renew: {
    keys: ['lock'],
    helperKeys: { counter: tokenKey },
    args: ['holder_id', 'lease', 'counter_ttl'],
    lua: `
      if call('hexists', lock, holder_id) == 0 then return 0 end
      lengthen(lock, lease)
      expire_counter(lock, counter, counter_ttl)
      return 1`,
  },
  release: freeing({
    keys: ['lock'],
    helperKeys: { counter: tokenKey },
    args: ['holder_id', 'keep_for', 'counter_ttl', 'place', 'turn_time'],
    lua: `
      if not drop(lock, holder_id, keep_for) then return -1 end
      expire_counter(lock, counter, counter_ttl)
      return pass_on(t, keep_for, place, turn_time)`,
  }),
});
