import type { Callers } from '../core/contract/claim.js';
import { EXPIRING_STRING } from '../core/contract/errors.js';
import type { StoredCounter, StoredPermits } from '../core/contract/store.js';
import type { Call } from '../redis/call.js';
import type { RedisKey } from '../redis/redis-key.js';
import type { Definition, Operation } from '../redis/script.js';
import { withPermitTurns } from './turns/permit-lua.js';
import { PermitPlace } from './turns/permit-place.js';

export const COUNTER_HELPERS = `
-- Nil if there is no such key.
local function count_of(counter)
  local text = call('get', counter)
  if text and not text:find('^%-?%d+$') then
    conflict(call('pttl', counter) >= 0 and '${EXPIRING_STRING}' or 'it is a string that is not a count')
  end
  return tonumber(text)
end

-- When memory is full, Redis lets a script add data only after it has run another write. This one changes nothing.
local function allow_when_full(counter)
  local ttl = call('pttl', counter)
  if ttl < 0 then call('persist', counter) else call('pexpire', counter, math.max(ttl, 1)) end
end
`;

/** The operations that both semaphores have. `keys` start with `counter`, and are expired and deleted together. */
export function permitOperations(keys: readonly string[]) {
  const all = keys.join(', ');
  return {
    timeToLive: { keys, args: ['channel'], lua: `return call('pttl', counter)` },
    trySet: {
      keys,
      args: ['channel', 'permits', 'ttl'],
      once: true,
      lua: `
        if count_of(counter) then return 0 end
        call('set', counter, permits)
        if ttl ~= '0' then call('pexpire', counter, ttl) end
        offer(t, tonumber(permits))
        return 1`,
    },
    add: {
      keys,
      args: ['channel', 'permits', 'only_if_set'],
      once: true,
      lua: `
        if not count_of(counter) and only_if_set == '1' then return 0 end
        allow_when_full(counter)
        offer(t, call('incrby', counter, permits))
        return 1`,
    },
    expire: {
      keys,
      args: ['channel', 'ttl'],
      once: true,
      lua: `
        if not count_of(counter) then return 0 end
        local changed = 0
        for _, key in ipairs({ ${all} }) do
          changed = math.max(changed, ttl == 'Infinity' and call('persist', key) or call('pexpire', key, ttl))
        end
        return changed`,
    },
    leave: {
      keys,
      args: ['channel', 'place'],
      lua: `
        local was_ahead = call('zrank', waiting, place) == 0
        was_ahead = forget(t, place) or was_ahead
        relieve_lookout(t, place)
        share_out(t, count_of(counter) or 0)
        if was_ahead then alert_first(t, '0') end
        return 1`,
    },
    delete: {
      keys,
      args: ['channel'],
      once: true,
      lua: `
        count_of(counter) -- Refuses a key of another kind.
        return math.min(call('del', ${all}), 1)`,
    },
  };
}

/** Any operation of a semaphore may free permits, and so may have to call those who wait. */
export function takingTurns<Name extends string>(definitions: Record<Name, Definition>): Record<Name, Definition> {
  const entries = Object.entries<Definition>(definitions).map(([name, each]) => [name, withPermitTurns(each)]);
  return Object.fromEntries(entries) as Record<Name, Definition>;
}

type CounterOperation = 'trySet' | 'count' | 'timeToLive' | 'delete';

/** Every operation of a counter takes all its keys, and its channel as the first argument. */
export class RedisCounter<Name extends string> implements StoredCounter {
  constructor(
    protected readonly redisKey: RedisKey,
    private readonly script: Record<Name | CounterOperation, Operation>,
    private readonly keys: readonly string[],
    private readonly channel: string,
  ) {}

  async trySet(count: number, timeToLive: number): Promise<boolean> {
    return (await this.run('trySet', count, timeToLive)) === 1;
  }

  count(): Promise<number> {
    return this.run('count');
  }

  timeToLive(): Promise<number> {
    return this.run('timeToLive');
  }

  async delete(): Promise<boolean> {
    return (await this.run('delete')) === 1;
  }

  protected run(operationName: Name | CounterOperation, ...values: (string | number)[]): Promise<number> {
    return this.send(operationName, ...values).reply as Promise<number>;
  }

  protected send(operationName: Name | CounterOperation, ...values: (string | number)[]): Call {
    const { transport, name } = this.redisKey;
    return transport.call(this.script[operationName], name, this.keys, [this.channel, ...values]);
  }
}

export class RedisPermits<Name extends string>
  extends RedisCounter<Name | 'add' | 'expire' | 'leave'>
  implements StoredPermits
{
  protected newPlace(callers: Callers, permits: number): PermitPlace {
    return new PermitPlace(this.redisKey, callers, permits, (id) => this.send('leave', id));
  }

  async add(permits: number, onlyIfSet: boolean): Promise<boolean> {
    return (await this.run('add', permits, Number(onlyIfSet))) === 1;
  }

  async expire(timeToLive: number): Promise<boolean> {
    return (await this.run('expire', timeToLive)) === 1;
  }
}
