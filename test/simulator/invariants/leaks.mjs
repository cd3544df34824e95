import { LATCHES, NOT_A_LOCK } from '../resources.mjs';
import { pidOf, serversOf, storedHolders } from './stored.mjs';

const COUNTERS = ['renderers', 'seats', 'credits', ...LATCHES, NOT_A_LOCK[0]];
/** The stored format lets these stay. A semaphore's `counterTtl` lasts as long as the semaphore. */
const mayStay = (key) => COUNTERS.includes(key) || /^redisson_(lock_token|counter_ttl):|^{\w+}:timeout$/.test(key);

/** Once the callers have been at rest for a while, only the dead have left anything behind, and it all expires. */
export function nothingOutlivesItsOwner({ redis, servers, fleet, resources: { renderers } }, fail) {
  const used = new Set();
  /** Those that had no chance to tidy up. */
  const dead = new Set();
  const isAlive = (id) => !dead.has(pidOf(id));

  function checkHolders(resource) {
    for (const server of serversOf(resource, servers)) {
      if (server.hasLostMarkers) continue;
      const holder = storedHolders(server, resource).find(({ id }) => isAlive(id));
      if (holder) fail(`${resource.name} is still held by ${holder.id}, for ${holder.timeLeft} ms more`);
      const waiter = redis.call('lrange', `redisson_lock_queue:{${resource.name}}`, 0, -1).find(isAlive);
      if (waiter) fail(`${waiter} is still in the fair queue of ${resource.name}`);
    }
  }

  function checkKeys() {
    const keys = redis
      .call('keys', '*')
      .filter((key) => !mayStay(key))
      .sort();
    const timesLeft = redis.calls(...keys.map((key) => ['pttl', key]));
    if (timesLeft.includes(-1)) fail(`${keys[timesLeft.indexOf(-1)]} never expires`);
    const permitsOut = storedHolders(servers[0], renderers).filter(({ timeLeft }) => timeLeft > 0);
    if (permitsOut.length > 0 && dead.size === 0 && !servers[0].hasLostMarkers)
      fail('a permit of withPermit is still out');
  }

  return {
    begin: ({ resources }) => resources.forEach((resource) => used.add(resource)),
    death: (process) => process.leftNothing || dead.add(process.pid),
    rest() {
      for (const resource of used) if (['lock', 'red'].includes(resource.type)) checkHolders(resource);
      checkKeys();
      const [channel] = servers.flatMap(({ channels }) => channels.names);
      if (channel) fail(`somebody still listens to ${channel}`);
      for (const process of fleet.processes) {
        process.run(() => {
          const { holds, waits } = process.locks.snapshot();
          if (holds.length + waits.length > 0) fail(`${process.name} still shows ${JSON.stringify({ holds, waits })}`);
        });
      }
    },
    closed() {
      for (const { name, sockets, timers } of fleet.processes) {
        const timer = [...timers].find((each) => each.hasRef());
        if (sockets.size > 0) fail(`${name} has a socket open after its shutdown`);
        if (timer) fail(`a timer of ${timer.ms} ms keeps ${name} alive after its shutdown`);
      }
    },
  };
}
