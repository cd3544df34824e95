import { defineScript } from '../../redis/script.js';

/**
 * `reader` is the key whose TTL is one reader's lease. `waiting_writer` is ours: while it exists, new Node readers
 * stay out. A writer sets it only when readers are in its way, so a stream of writers cannot starve readers either.
 */
const HELPERS = `
local WRITER_PATIENCE, MOST_READERS_CHECKED = 3000, 64

local function mode_of(lock)
  local ttl = call('pttl', lock)
  if ttl == -2 then return nil end
  local mode, sample = call('hget', lock, 'mode'), call('hrandfield', lock, 4, 'withvalues')
  local is_lock = ttl >= 0 and #sample > 2 and (mode == 'read' or mode == 'write')
  for i = 1, #sample, 2 do
    is_lock = is_lock and (sample[i] == 'mode' or (sample[i]:find(':') and sample[i + 1]:find('^%d+$')))
  end
  if not is_lock then conflict('it is in use, but not as a read-write lock') end
  return mode
end

local function busy(lock)
  local fields = call('hrandfield', lock, 2)
  return { call('pttl', lock), fields[1] ~= 'mode' and fields[1] or fields[2] }
end

local function add_reader(lock, reader, owner, lease)
  call('hset', lock, 'mode', 'read', owner, '1')
  if not call('set', reader, '1', 'px', lease, 'nx') then lengthen(reader, lease) end
  lengthen(lock, lease)
end

-- Drops our readers whose leases are over, and lets the lock live as long as the longest that is left.
-- The keys of other readers cannot be known beforehand, but they share the lock's slot.
local function prune_readers(lock, tag)
  if call('hlen', lock) > MOST_READERS_CHECKED then return end
  local longest, entries = 0, call('hgetall', lock)
  for i = 1, #entries, 2 do
    local owner, left = entries[i], 0
    if owner ~= 'mode' then
      for hold = 1, tonumber(entries[i + 1]) or 0 do
        left = math.max(left, call('pttl', tag .. ':' .. owner .. ':rwlock_timeout:' .. hold) + 1)
      end
      if left == 0 and owner:find(':.*:.*:') then
        call('hdel', lock, owner)
      elseif left == 0 then
        -- Redisson 3.44 to 3.52 can fail to renew a live reader's key, so only the lock's own expiry ends that one.
        left = call('pttl', lock) + 1
      end
      longest = math.max(longest, left)
    end
  end
  if longest > 0 then call('pexpire', lock, longest) else call('del', lock) end
end
`;

export const readWrite = defineScript(HELPERS, {
  read: {
    keys: ['lock', 'marker', 'reader', 'waiting_writer'],
    args: ['owner', 'lease'],
    grants: true,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      if mode_of(lock) == 'write' then return busy(lock) end
      local writer = call('hexists', lock, owner) == 0 and call('get', waiting_writer)
      if writer then return { call('pttl', waiting_writer), writer } end
      add_reader(lock, reader, owner, lease)
      return 0`,
  },
  write: {
    keys: ['lock', 'marker', 'waiting_writer'],
    args: ['owner', 'lease', 'tag', 'will_wait'],
    grants: true,
    lua: `
      if call('exists', marker) == 1 then return { -1 } end
      local mode = mode_of(lock)
      if mode == 'read' then prune_readers(lock, tag) end
      if call('exists', lock) == 1 and call('hexists', lock, owner .. ':write') == 0 then
        if mode == 'read' and will_wait == '1' then call('set', waiting_writer, owner, 'px', WRITER_PATIENCE) end
        return busy(lock)
      end
      call('hset', lock, 'mode', 'write', owner .. ':write', '1')
      lengthen(lock, lease)
      call('del', waiting_writer)
      return 0`,
  },
  // These go by what the owner holds now, since a downgrade may have run without being answered.
  renew: {
    keys: ['lock', 'reader'],
    args: ['owner', 'lease'],
    lua: `
      if call('hexists', lock, owner .. ':write') == 0 then
        if call('hexists', lock, owner) == 0 or call('exists', reader) == 0 then return 0 end
        lengthen(reader, lease)
      end
      lengthen(lock, lease)
      return 1`,
  },
  downgrade: {
    keys: ['lock', 'reader'],
    args: ['owner', 'channel'],
    lua: `
      if call('hdel', lock, owner .. ':write') == 0 then return call('hexists', lock, owner) end
      add_reader(lock, reader, owner, math.max(call('pttl', lock), 1))
      publish(channel, '1')
      return 1`,
  },
  release: {
    keys: ['lock', 'reader', 'waiting_writer'],
    args: ['owner', 'keep_for', 'tag', 'channel'],
    lua: `
      local was_reading = call('del', reader) == 1
      if call('get', waiting_writer) == owner then
        call('del', waiting_writer)
        publish(channel, '1')
      end
      local was_writer = call('hdel', lock, owner .. ':write') == 1
      if not was_writer and call('hdel', lock, owner) == 0 then return -1 end

      if was_writer then
        if keep_for == '0' then
          call('del', lock)
        else
          call('hset', lock, owner .. ':0:write', '1')
          call('pexpire', lock, keep_for)
        end
        return publish(channel, '1')
      end
      prune_readers(lock, tag)
      local heard = call('exists', lock) == 0 and publish(channel, '0') or 0
      return was_reading and heard or -1`,
  },
  evict: {
    keys: ['lock'],
    args: ['holders', 'tag', 'channel'],
    lua: `
      local removed = 0
      for _, holder in ipairs(cjson.decode(holders)) do
        removed = removed + call('hdel', lock, holder)
        call('del', tag .. ':' .. holder .. ':rwlock_timeout:1')
      end
      if removed == 0 then return 0 end
      if call('hlen', lock) == 1 then call('del', lock) end
      publish(channel, '1')
      return removed`,
  },
});
