// Finds a client's long holds and waits, among however many there are.
import type { LockRequest } from '../core/contract/request.js';
import type { Lease } from '../core/leasing/lease.js';
import type { Coordinator, Wait, WaitingPlace } from '../core/session/coordinator.js';
import { addTo } from './groups.js';
import { Oldest } from './oldest.js';
import { inSlices } from './slices.js';

/** Shorter holds and waits are not shown to other processes, and so cost no request. */
const LONG = 1000;
const HOLDS_SHOWN = { inAll: 1000, perName: 100 };
const WAITS_SHOWN = { inAll: 1000, perName: 10 };
/** With more holds than this, a pass over all of them is reused for a few samples, which together take about `LONG`. */
const MANY_HOLDS = 10_000;
const SAMPLES_PER_SHORTLIST = 3;

/** It is taken in slices, so each hold and wait in it was there at some time while it was being taken. */
export interface Sample {
  readonly coordinator: Coordinator;
  /** What began after this is not long. */
  readonly cutoff: number;
  readonly oldestLeases: readonly Lease[];
  /** The locks that each call for a list had got, while it waited for the rest. */
  readonly lists: ReadonlyMap<LockRequest, readonly Lease[]>;
  readonly waits: readonly Wait[];
  readonly oldestWaits: readonly Wait[];
}

/** What a pass over every hold and queue picked out for the samples. */
interface Shortlist extends Pick<Sample, 'oldestLeases' | 'lists'> {
  readonly places: readonly WaitingPlace[];
  usesLeft: number;
}

export class Sampler {
  private shortlist: Shortlist | undefined;

  constructor(private readonly coordinator: Coordinator) {}

  async take(): Promise<Sample> {
    const { coordinator } = this;
    const cutoff = coordinator.clock.now() - LONG;
    const shortlist = this.shortlist ?? (await this.lookAtEverything(cutoff));
    this.shortlist = --shortlist.usesLeft > 0 ? shortlist : undefined;

    const waits: Wait[] = [];
    await inSlices(shortlist.places, (place) => {
      for (const wait of place.all()) if (wait.request.since <= cutoff) waits.push(wait);
    });
    const oldestWaits = new Oldest<Wait>(({ request }) => request.since, WAITS_SHOWN);
    await inSlices(waits, (wait) => oldestWaits.add(wait));

    return { ...shortlist, coordinator, cutoff, waits, oldestWaits: oldestWaits.all() };
  }

  private async lookAtEverything(cutoff: number): Promise<Shortlist> {
    const leases = this.coordinator.watchdog.all();
    const oldestLeases = new Oldest<Lease>(({ heldSince }) => heldSince, HOLDS_SHOWN);
    const lists = new Map<LockRequest, Lease[]>();
    await inSlices(leases, (lease) => {
      if (lease.heldSince <= cutoff) oldestLeases.add(lease);
      if (lease.isProvisional) addTo(lists, lease.request, lease);
    });
    const places: WaitingPlace[] = [];
    await inSlices(this.coordinator.waitingPlaces(), (place) => {
      if (place.hasWaiters !== false) places.push(place);
    });
    const usesLeft = leases.length > MANY_HOLDS ? SAMPLES_PER_SHORTLIST : 1;
    return { oldestLeases: oldestLeases.all(), lists, places, usesLeft };
  }
}
