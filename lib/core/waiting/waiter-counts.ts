import type { Namespace, WaitKind } from '../contract/kinds.js';
import type { LockRequest } from '../contract/request.js';

interface Counted {
  readonly ref: { readonly name: string; readonly kind: WaitKind; readonly namespace?: Namespace };
  readonly request: LockRequest;
  deadline: number;
  isCounted: boolean;
}

/** How many of a client's callers wait for each name, in any queue. One that gets in at its first attempt never counts. */
export class WaiterCounts {
  private readonly counts = new Map<Namespace | undefined, Map<string, number>>();

  constructor(private readonly maxWaiters: number) {}

  /** Leaves a caller no time to wait if `maxWaiters` are waiting already. */
  limit(waiter: Counted): void {
    const { ref, request } = waiter;
    // A latch's caller who gave no limit will not be looking for a refusal.
    const most = request.options.maxWaiters ?? (ref.kind === 'latch' ? Infinity : this.maxWaiters);
    if (most !== Infinity && !waiter.isCounted && (this.countsFor(ref).get(ref.name) ?? 0) >= most)
      waiter.deadline = request.since;
  }

  add(waiter: Counted): void {
    if (waiter.isCounted) return;
    waiter.isCounted = true;
    const counts = this.countsFor(waiter.ref);
    counts.set(waiter.ref.name, (counts.get(waiter.ref.name) ?? 0) + 1);
  }

  remove({ ref, isCounted }: Counted): void {
    if (!isCounted) return;
    const counts = this.countsFor(ref);
    const count = (counts.get(ref.name) ?? 0) - 1;
    if (count > 0) counts.set(ref.name, count);
    else counts.delete(ref.name);
  }

  private countsFor({ namespace }: Counted['ref']): Map<string, number> {
    let counts = this.counts.get(namespace);
    if (!counts) this.counts.set(namespace, (counts = new Map<string, number>()));
    return counts;
  }
}
