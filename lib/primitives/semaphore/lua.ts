import { defineScript } from '../../redis/script.js';
import { COUNTER_HELPERS, permitOperations } from '../counter.js';

export const semaphore = defineScript(COUNTER_HELPERS, {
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
  // Permits have no owner, so the marker is the only record that a claim was granted.
  acquire: {
    keys: ['counter', 'marker'],
    args: ['permits', 'memory'],
    grants: true,
    lua: `
      local state = call('get', marker)
      if state ~= 'granted' then
        if state or (count_of(counter) or 0) < tonumber(permits) then return { -1 } end
        call('decrby', counter, permits)
      end
      call('set', marker, 'granted', 'px', memory)
      return 0`,
  },
  // Safe to repeat as it is. 'once' has it retried through an outage, since these permits never expire.
  undo: {
    keys: ['counter', 'marker'],
    args: ['channel', 'permits'],
    once: true,
    lua: `
      if call('get', marker) ~= 'granted' then return 0 end
      call('set', marker, 1, 'keepttl')
      announce(channel, call('incrby', counter, permits))
      return 1`,
  },
});
