import type { Claim } from '../contract/claim.js';
import { TRAITS } from '../contract/kinds.js';
import type { Waitable } from './queued-waiter.js';
import { type QueueHost, WaitQueue } from './wait-queue.js';

/** A client's wait queues. Each is made for its first caller, and removes itself after its last. */
export class QueueTable {
  /** A map for each sort of queue, so that most are found by their name alone, with no key to build or keep. */
  private readonly sorts = new Map<string, Map<string, unknown>>();
  // Really private, so that serialising a lock object meets no circle.
  readonly #host: QueueHost;

  constructor(host: QueueHost) {
    this.#host = host;
  }

  for<C extends Claim>(ref: Waitable<C>): WaitQueue<C> {
    const { name, kind, namespace, variant, weight = 1 } = ref;
    const sort = namespace?.title ?? TRAITS[kind].queue;
    let queues = this.sorts.get(sort);
    if (!queues) this.sorts.set(sort, (queues = new Map<string, unknown>()));
    const key = variant === undefined ? name : `${variant}:${weight}:${name}`;
    // All the claims of one sort are of one type.
    let queue = queues.get(key) as WaitQueue<C> | undefined;
    if (!queue) queues.set(key, (queue = new WaitQueue<C>(this.#host, queues, key, ref)));
    return queue;
  }

  all(): WaitQueue<Claim>[] {
    const bySort = [...this.sorts.values()].map((queues) => [...queues.values()] as WaitQueue<Claim>[]);
    // Many times faster than `flat`, which shows with 100,000 queues.
    return ([] as WaitQueue<Claim>[]).concat(...bySort);
  }
}
