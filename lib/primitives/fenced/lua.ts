import { defineScript } from '../../redis/script.js';
import { MUTEX, MUTEX_HELPERS } from '../plain/lua.js';

export const fenced = defineScript(MUTEX_HELPERS, {
  ...MUTEX,
  acquire: {
    keys: ['lock', 'marker', 'counter'],
    args: ['owner', 'lease'],
    grants: true,
    lua: `
      local refused = refusal(lock, marker, owner)
      if refused then return refused end

      local last = tonumber(call('get', counter) or 0)
      if not last or last >= 2 ^ 53 - 1 then conflict('it has a token counter that is not an integer below 2^53') end
      local token = last
      if last == 0 or call('hexists', lock, owner) == 0 then
        -- The clock keeps tokens rising when the counter is lost or rolled back.
        local time = call('time')
        token = math.max(last + 1, time[1] * 1000000 + time[2])
      end
      call('set', counter, string.format('%.0f', token))
      take(lock, owner, lease)
      return token`,
  },
});
