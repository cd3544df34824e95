// Other Node libraries store a lock as a string with an expiry. Nothing here ever changes one, or reads its value.

/** Stands for its holder. */
export const STRING_HOLDER = 'another lock library';

/** Its release sends no message. This leaves time for the round trip, within the 100 ms that is promised. */
const POLL_INTERVAL = 75;

export const STRING_LOCK_HELPERS = `
local function is_string_lock(key)
  return call('type', key).ok == 'string' and call('pttl', key) >= 0
end

local function string_refusal(key)
  return { math.min(call('pttl', key), ${POLL_INTERVAL}), '${STRING_HOLDER}' }
end
`;
