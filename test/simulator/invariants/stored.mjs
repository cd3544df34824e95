// What Redis holds, read by the stored format that Java shares. Private keys are never named here.
import { EPOCH, world } from '../world/world.mjs';

/** The process that made a holder id. */
export const pidOf = (holder) => Number(/^sim:(\d+):/.exec(holder)?.[1]);

/** The servers that store a resource, of which a majority counts. */
export const serversOf = (resource, servers) => (resource.type === 'red' ? servers.slice(1) : servers.slice(0, 1));

export const majorityOf = (list) => Math.floor(list.length / 2) + 1;

/** Each holder of a lock or of a permit, with the time that it has left. */
export function storedHolders({ redis, prefix }, { name, type }) {
  if (type === 'permits') {
    const entries = redis.call('zrange', `{${name}}:timeout`, 0, -1, 'withscores');
    return entries.map(([id, expiry]) => ({ id, timeLeft: expiry - EPOCH - world.now }));
  }
  const [fields, timeLeft] = redis.calls(['hkeys', prefix + name], ['pttl', prefix + name]);
  return fields.filter((field) => field !== 'mode').map((id) => ({ id, timeLeft }));
}
