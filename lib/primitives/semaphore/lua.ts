import { defineScript } from '../../redis/script.js';
import { COUNTER_HELPERS, permitOperations, takingTurns } from '../counter.js';
import { BID } from '../turns/lua.js';
import { PERMIT_BID, PERMIT_TURN_HELPERS } from '../turns/permit-lua.js';

export const semaphore = defineScript(
  PERMIT_TURN_HELPERS + COUNTER_HELPERS,
  takingTurns({
    ...permitOperations(['counter']),
    count: { keys: ['counter'], args: ['channel'], lua: `return count_of(counter) or 0` },
    drain: {
      keys: ['counter'],
      args: ['channel'],
      once: true,
      lua: `
      local available = count_of(counter)
      if available then call('set', counter, 0, 'keepttl') end
      return available or 0`,
    },
    // Permits have no holder id, so the marker is the only record that a claim was granted.
    acquire: {
      keys: ['counter', 'marker'],
      args: ['permits', 'marker_ttl', ...BID, ...PERMIT_BID],
      grants: true,
      lua: `
      local state, available, need = call('get', marker), count_of(counter) or 0, tonumber(permits)
      if state ~= 'granted' then
        if state then return { -1 } end
        if not may_take(t, available, need, place, intent) then
          return refuse_permits(t, available >= need, place, intent, turn_time, is_sure)
        end
        available = call('decrby', counter, permits)
      end
      call('set', marker, 'granted', 'px', marker_ttl)
      return end_wait(t, available, place, turn_time, is_sure, has_more)`,
    },
    // This is safe to repeat. It is marked `once` so that it is retried through an outage: these permits never expire.
    undo: {
      keys: ['counter', 'marker'],
      args: ['channel', 'permits'],
      once: true,
      lua: `
      if call('get', marker) ~= 'granted' then return 0 end
      allow_when_full(counter)
      call('set', marker, 1, 'keepttl')
      offer(t, call('incrby', counter, permits))
      return 1`,
    },
  }),
);
