import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../core/base/clock.js';
import { scan, type Search } from '../inspection/scan.js';
import { type Cycle, follow, Graph } from '../presence/deadlock/graph.js';
import { Suspects } from '../presence/deadlock/suspects.js';
import { readLinks, type SeenLink } from '../presence/records.js';
import { presenceKey, RedisPresence } from '../primitives/presence.js';

const READING_INTERVAL = 200;
/** A cycle whose members have not all vouched for it by then has one that is dead or paused. */
const PATIENCE = 4000;

/** The confirmed cycles in which a name that matches is held. */
export async function findDeadlocks(search: Search): Promise<Cycle[]> {
  const store = new RedisPresence(search.transport, search.keyPrefix);
  const found = new Map<string, SeenLink[]>();
  const read = async (name: string) => void found.set(name, await readLinks(store, name));
  await scan(search, [{ type: 'hash', keyOf: (tag) => presenceKey('links', tag), visit: read }]);

  const names = [...found.keys()].sort();
  const suspects = new Suspects();
  for (const deadline = now() + PATIENCE; ; await Promise.all(names.map(read))) {
    const starts = names.flatMap((name) => found.get(name) ?? []);
    const links = await follow(starts, async (name) => (found.has(name) ? [] : readLinks(store, name)));
    const cycles = new Graph(links).cyclesThrough(starts);
    const confirmed = suspects.review(cycles);
    if (confirmed.length === cycles.length || now() >= deadline) return confirmed;
    await sleep(READING_INTERVAL);
  }
}
