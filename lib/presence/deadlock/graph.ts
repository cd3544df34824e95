// The wait-for graph: its nodes are links, and each one's wait leads to the links whose holds keep it out.
import { addTo } from '../groups.js';
import type { Link, SeenLink } from '../records.js';

/** How many names one search reads, and how many links it takes in. */
const MOST_NAMES = 500;
const MOST_LINKS = 5000;
const MOST_SEARCHES = 100;

export interface Cycle {
  /** The same wherever the cycle was entered. */
  readonly id: string;
  /** Each waits for the next, and the last for the first. */
  readonly members: readonly SeenLink[];
  /** All that must be true at once. A wait for a permit is stuck only while every holder is. */
  readonly evidence: readonly SeenLink[];
}

export const idOfLink = ({ hold, wait }: Link) => `${hold.id} ${wait.id} ${hold.name}`;

export const isWaitingWriter = ({ hold, wait }: Link) => hold.id === wait.id;

/** Follows the waits of `known` from name to name, and gives all the links that it comes to, `known` first. */
export async function follow(
  known: readonly SeenLink[],
  read: (name: string) => Promise<SeenLink[]>,
): Promise<SeenLink[]> {
  const links = [...known];
  const visited = new Set<string>();
  for (let latest = known; latest.length > 0 && links.length < MOST_LINKS;) {
    const awaited = new Set(latest.map(({ wait }) => wait.name));
    const names = [...awaited].filter((name) => !visited.has(name)).slice(0, MOST_NAMES - visited.size);
    for (const name of names) visited.add(name);
    latest = (await Promise.all(names.map(read))).flat().slice(0, MOST_LINKS - links.length);
    links.push(...latest);
  }
  return links;
}

function keepsOut(blocker: Link, waiter: Link): boolean {
  const { hold } = blocker;
  const { wait } = waiter;
  if (hold.family !== wait.family || hold.within !== wait.within) return false;
  if (wait.within !== undefined) return true;
  // A writer keeps new readers out only while it waits for readers.
  if (isWaitingWriter(blocker)) return wait.kind === 'read';
  if (isWaitingWriter(waiter)) return hold.kind === 'read';
  return hold.kind !== 'read' || wait.kind !== 'read';
}

/** Waits that the same holds keep out. Sharing the work keeps a crowd on one name from costing its square. */
interface Crowd {
  readonly waiters: SeenLink[];
  readonly blockers: Set<SeenLink>;
  /** How many holds, or permits, it takes to keep them out. */
  readonly needed: number;
}

export class Graph {
  /** The links that wait for a cycle, or are in one. */
  readonly stuck: ReadonlySet<SeenLink>;
  private readonly crowdOf = new Map<SeenLink, Crowd>();
  private readonly ids: ReadonlySet<string>;

  constructor(links: readonly SeenLink[]) {
    this.ids = new Set(links.map(idOfLink));
    const byName = new Map<string, SeenLink[]>();
    // In one order everywhere, so that each process finds the same cycle each time.
    for (const link of links.toSorted((a, b) => (a.wait.id < b.wait.id ? -1 : 1))) addTo(byName, link.hold.name, link);
    const crowds = new Map<string, Crowd>();
    for (const link of links) {
      const { name, kind, within, permits = 1 } = link.wait;
      const key = JSON.stringify([name, kind, within, permits, isWaitingWriter(link)]);
      const blockers = () => new Set(byName.get(name)?.filter((other) => keepsOut(other, link)));
      const crowd = crowds.get(key) ?? { waiters: [], blockers: blockers(), needed: permits };
      crowd.waiters.push(link);
      crowds.set(key, crowd);
      this.crowdOf.set(link, crowd);
    }
    this.stuck = dropTheFree(links, [...crowds.values()]);
  }

  /** A shortest cycle through each of `starts` that is in one. Those that would tell the same story give only one. */
  cyclesThrough(starts: readonly SeenLink[]): Cycle[] {
    const awaited = new Set([...this.stuck].map(({ wait }) => wait.name));
    const stepOf = ({ hold, wait }: Link) => JSON.stringify([hold.name, wait.name]);
    const told = new Set<string>();
    const cycles: Cycle[] = [];
    let searches = 0;
    for (const start of starts) {
      if (!this.stuck.has(start) || !awaited.has(start.hold.name) || told.has(stepOf(start))) continue;
      if (++searches > MOST_SEARCHES) break;
      const members = this.shortestCycle(start);
      if (!members) continue;
      for (const member of members) told.add(stepOf(member));
      const id = JSON.stringify(members.map(idOfLink).sort());
      cycles.push({ id, members, evidence: this.evidenceFor(members) });
    }
    return cycles;
  }

  private shortestCycle(start: SeenLink): SeenLink[] | undefined {
    const cameFrom = new Map<SeenLink, SeenLink | undefined>([[start, undefined]]);
    const unvisited = new Map<Crowd, Set<SeenLink>>();
    for (const link of cameFrom.keys()) {
      const crowd = this.crowdOf.get(link) as Crowd;
      const blockers = unvisited.get(crowd) ?? new Set(crowd.blockers);
      unvisited.set(crowd, blockers);
      for (const blocker of blockers) {
        // A scope that waits for itself is left to the long-wait warning.
        if (this.ids.has(idOfLink({ hold: blocker.hold, wait: link.wait }))) continue;
        if (blocker === start) return pathTo(link, cameFrom);
        blockers.delete(blocker);
        if (!cameFrom.has(blocker)) cameFrom.set(blocker, link);
      }
    }
    return undefined;
  }

  private evidenceFor(members: readonly SeenLink[]): SeenLink[] {
    const evidence = new Set(members);
    if (members.every(({ wait }) => (wait.permits ?? 1) === 1)) return [...evidence];
    const crowds = new Set<Crowd>();
    for (const link of evidence) {
      const crowd = this.crowdOf.get(link) as Crowd;
      if (!crowds.has(crowd)) for (const blocker of crowd.blockers) evidence.add(blocker);
      crowds.add(crowd);
    }
    return [...evidence];
  }
}

/** Takes out each link whose wait will end, and so on with those that waited for it. Gives the rest. */
function dropTheFree(links: readonly SeenLink[], crowds: readonly Crowd[]): Set<SeenLink> {
  const blockedBy = new Map<SeenLink, Crowd[]>();
  for (const crowd of crowds) for (const blocker of crowd.blockers) addTo(blockedBy, blocker, crowd);
  const isFree = ({ blockers, needed }: Crowd) => (needed > 1 ? weightOf(blockers) : blockers.size) < needed;

  const stuck = new Set(links);
  const free = new Set(crowds.filter(isFree));
  for (const { waiters } of free) {
    for (const link of waiters) {
      stuck.delete(link);
      for (const crowd of blockedBy.get(link) ?? []) {
        crowd.blockers.delete(link);
        if (!free.has(crowd) && isFree(crowd)) free.add(crowd);
      }
    }
  }
  return stuck;
}

/** A hold counts once, however many waits there are under it. */
function weightOf(links: ReadonlySet<Link>): number {
  const weights = new Map([...links].map(({ hold }) => [hold.id, hold.weight ?? 1]));
  return [...weights.values()].reduce((a, b) => a + b, 0);
}

function pathTo(last: SeenLink, cameFrom: ReadonlyMap<SeenLink, SeenLink | undefined>): SeenLink[] {
  const path: SeenLink[] = [];
  for (let link: SeenLink | undefined = last; link; link = cameFrom.get(link)) path.push(link);
  return path.reverse();
}
