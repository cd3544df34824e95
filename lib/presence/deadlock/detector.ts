import { shared } from '../../core/base/shared.js';
import { publish } from '../../core/contract/events.js';
import type { Store } from '../../core/contract/store.js';
import type { Coordinator } from '../../core/session/coordinator.js';
import { type Draft, Publisher } from '../publisher.js';
import type { Link } from '../records.js';
import { type Cycle, Graph } from './graph.js';
import type { LocalLink } from './local-links.js';
import { Reader } from './reader.js';
import { membersOf, warningOf } from './story.js';
import { Suspects } from './suspects.js';

const CYCLES_REMEMBERED = 1000;

/** For the whole process, which may have several clients in one cycle. */
const reported = shared('deadlocks.1', () => new Set<string>());

/** Posts a client's links, follows them through other clients' posts, and reports the cycles that it is in. */
export class Detector {
  readonly publisher: Publisher<Link[]>;
  private readonly reader: Reader;
  private readonly suspects = new Suspects();
  /** The names whose holders here seemed stuck in the previous round. */
  private stuckNames: ReadonlySet<string> = new Set();
  /** A cycle of the previous round has yet to be confirmed. */
  private awaitsBeats = false;
  private rounds = 0;

  constructor(
    private readonly coordinator: Coordinator,
    private readonly store: Store,
    period: number,
  ) {
    this.publisher = new Publisher(coordinator, store.presence, 'links', period);
    this.reader = new Reader(store.presence, this.publisher.author);
  }

  /** One round. It must have ended before the next sample is taken. */
  async check(sampled: readonly LocalLink[]): Promise<void> {
    const { publisher, reader } = this;
    const links = await this.withTotals(sampled);
    if (this.coordinator.closed) return;
    await publisher.publish(draftsOf(links), this.stuckNames);

    // Its own links are taken from here, so a deadlock within the client is found even if posts are refused.
    const beat = ++this.rounds;
    const own = links.map((link) => ({ ...link, beat }));
    const graph = new Graph(publisher.isRefused ? own : await reader.follow(own, this.awaitsBeats));
    const cycles = graph.cyclesThrough(own);
    const confirmed = this.suspects.review(cycles);
    this.awaitsBeats = confirmed.length < cycles.length;
    for (const cycle of confirmed) this.report(cycle);

    const stuck = own.filter((link) => graph.stuck.has(link));
    this.stuckNames = new Set(stuck.map(({ hold }) => hold.name));
    // A holder whose lock was taken from it keeps nobody out, and would not know until its next renewal.
    await Promise.all([...new Set(stuck.flatMap(({ lease }) => lease ?? []))].map((lease) => lease.verify()));
  }

  /**
   * Adds to each wait for a permit how many it takes to keep it out. Any later caller may have changed the total, so the store is asked.
   * If it does not answer, the wait is left out.
   */
  private async withTotals(links: readonly LocalLink[]): Promise<LocalLink[]> {
    const isForPermit = ({ wait }: Link) => wait.kind === 'permit' && wait.within === undefined;
    const totals = new Map<string, number>();
    const read = async (name: string) => totals.set(name, await this.store.expirableSemaphore(name).total());
    await Promise.allSettled([...new Set(links.filter(isForPermit).map(({ wait }) => wait.name))].map(read));
    return links.flatMap((link) => {
      if (!isForPermit(link)) return link;
      const total = totals.get(link.wait.name);
      if (total === undefined) return [];
      return { ...link, wait: { ...link.wait, permits: Math.max(total - (link.wait.weight ?? 1) + 1, 1) } };
    });
  }

  private report(cycle: Cycle): void {
    const { closed, log, connection } = this.coordinator;
    const isNew = !reported.has(cycle.id);
    // Moved to the back each time, so that the cycle which ended longest ago is forgotten first.
    reported.delete(cycle.id);
    reported.add(cycle.id);
    const [oldest] = reported;
    if (reported.size > CYCLES_REMEMBERED) reported.delete(oldest);
    if (!isNew || closed) return;
    log.warn(warningOf(cycle));
    publish('deadlock', { connection, cycle: membersOf(cycle) });
  }
}

function draftsOf(links: readonly LocalLink[]): Map<string, Draft<Link[]>> {
  const drafts = new Map<string, Draft<Link[]>>();
  for (const { hold, wait, duration } of links) {
    const draft = drafts.get(hold.name) ?? { body: [], lease: duration };
    draft.body.push({ hold, wait });
    draft.lease = Math.min(draft.lease, duration);
    drafts.set(hold.name, draft);
  }
  return drafts;
}
