import type { PresenceStore } from '../../core/contract/presence.js';
import { readLinks, type SeenLink } from '../records.js';
import { follow } from './graph.js';

/** Of the names that only other clients wait for, about this many are checked in a round. */
const FAR_NAMES_PER_ROUND = 50;

interface Reading {
  readonly links: SeenLink[];
  readonly version: string;
  readonly round: number;
}

/**
 * Reads other clients' links again only when they have changed, so a client's traffic does not grow with the fleet.
 * An old reading can delay a report, but cannot cause one: see `Suspects`.
 */
export class Reader {
  private readings = new Map<string, Reading>();
  private round = 0;

  constructor(
    private readonly store: PresenceStore,
    private readonly author: string,
  ) {}

  /** Gives `own` and the links that they lead to. A beat changes no version, so `afresh` is the way to see new ones. */
  follow(own: readonly SeenLink[], afresh: boolean): Promise<SeenLink[]> {
    const round = ++this.round;
    const earlier = afresh ? new Map<string, Reading>() : this.readings;
    const near = new Set(own.map(({ wait }) => wait.name));
    this.readings = new Map();
    return follow(own, async (name) => {
      const known = earlier.get(name);
      const isRecent = known && !near.has(name) && round - known.round < earlier.size / FAR_NAMES_PER_ROUND;
      const reading = isRecent ? known : await this.check(name, known).catch(() => undefined);
      if (reading) this.readings.set(name, reading);
      return reading?.links ?? [];
    });
  }

  private async check(name: string, known: Reading | undefined): Promise<Reading> {
    const { store, author, round } = this;
    const version = await store.version('links', name);
    if (version === known?.version && known.links.every(({ isVersioned }) => isVersioned)) return { ...known, round };
    return { links: version === '' ? [] : await readLinks(store, name, author), version, round };
  }
}
