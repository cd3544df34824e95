import type { PresenceStore } from '../core/contract/presence.js';
import { matcherOf } from '../inspection/glob.js';
import { type Inventory, WAITERS_SHOWN } from '../inspection/inventory.js';
import type { MemoryConnection } from './memory-connection.js';
import { timeLeft } from './memory-expiries.js';
import type { MemoryEntry, MemoryServer } from './memory-server.js';

/** Stands for whoever `holdElsewhere` pretends has the name. */
const OUTSIDER = 'another process';

export function memoryInventory(
  server: MemoryServer,
  connection: MemoryConnection,
  presence: PresenceStore,
): Inventory {
  const request = <T>(name: string, step: (entry: MemoryEntry) => T) =>
    connection.request(name, () => step(server.entry(name)));

  return {
    presence,
    async scan(pattern, visit) {
      const names = await connection.request(pattern, () => server.names().filter(matcherOf(pattern)));
      await Promise.all(names.flatMap((name) => [visit(name, 'lock'), visit(name, 'permits'), visit(name, 'load')]));
    },
    lock: (name) =>
      request(name, (entry) => {
        const key = entry.describe();
        return entry.outsiders.size > 0
          ? { ...key, exists: true, timeToLive: -1, holders: [...key.holders, OUTSIDER] }
          : key;
      }),
    extras: (name, { holders }) =>
      request(name, ({ lock, parked }) => {
        const queue = lock.fairQueue.toArray().map(({ holderId }) => holderId);
        return {
          queueLength: queue.length,
          queue: queue.slice(0, WAITERS_SHOWN),
          token: lock.lastToken || undefined,
          label: parked?.id === holders[0] ? parked?.label : undefined,
        };
      }),
    permits: (name, most) =>
      request(name, ({ counter, permits }) => {
        if (counter.value === undefined) return undefined;
        permits.reclaim();
        return { ids: permits.held.ids().slice(0, most), ttl: timeLeft(permits.held.latest()) };
      }),
    evict: (name, { holders }) =>
      request(name, (entry) => {
        const hadOutsiders = entry.outsiders.size > 0 && holders.includes(OUTSIDER);
        if (hadOutsiders) entry.outsiders.clear();
        const removed = entry.lock.evict(holders);
        entry.channel.announce();
        return removed || hadOutsiders;
      }),
    evictPermit: (name, id) => request(name, ({ permits }) => permits.release([id])),
  };
}
