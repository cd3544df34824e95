import type { LockLostError } from '../contract/errors.js';
import type { LockHandle } from '../contract/lock-handle.js';
import type { LockRequest } from '../contract/request.js';
import type { Lease } from '../leasing/lease.js';
import type { LockRef } from '../session/lock-ref.js';
import { ReentryQueue } from './reentry-queue.js';

/** What holds and scopes need of a `Handle`. */
export interface HoldHandle extends LockHandle {
  readonly holds: readonly Hold[];
  holdsNamed(name: string): readonly Hold[];
  withToken(token: number): LockHandle;
}

/** What a hold needs of the call that took it. */
interface Taker extends LockRequest {
  /** A `lock()` or `tryLock()`, which opens no scope. */
  readonly manual: boolean;
  readonly scope: { readonly owner: { forget(hold: Hold): void } | undefined } | undefined;
}

/** One caller's hold of one lock. Re-entry nests holds in a tree, and its lease ends when all of them have. */
export class Hold {
  open = true;
  handle: HoldHandle | undefined;
  /** Tells its holder to stop while the lock is still held, as at the end of a term. Nested holds inherit it. */
  stopSignal: AbortSignal | undefined;
  private readonly root: Hold;
  private readonly depth: number;
  /** Itself while open, and each hold nested directly in it that has not finished. */
  private references = 1;
  /** On the root: open holds in the tree that need more than reading. */
  private writers = 0;
  private ownQueue: ReentryQueue<Hold> | undefined;

  constructor(
    readonly ref: LockRef,
    readonly lease: Lease,
    readonly request: Taker,
    readonly parent?: Hold,
    /** A repeated `lock()` by an owner: it stands for its parent, and waits for no sibling. */
    readonly repeatsParent = false,
  ) {
    this.root = parent?.root ?? this;
    this.stopSignal = parent?.stopSignal;
    this.depth = parent ? parent.depth + 1 : 0;
    if (parent) parent.references++;
    if (this.writes) this.root.writers++;
    if (repeatsParent) this.ownQueue = parent?.queue;
  }

  get writes(): boolean {
    return this.ref.kind !== 'read';
  }

  /** Other holds use its lease too. */
  get isShared(): boolean {
    return this.parent !== undefined || this.references > 1;
  }

  /** Where calls that re-enter it wait for one another. */
  get queue(): ReentryQueue<Hold> {
    return (this.ownQueue ??= new ReentryQueue(this.ref, this.lease));
  }

  isWithin(other: Hold): boolean {
    let ancestor = this.parent;
    while (ancestor && ancestor.depth > other.depth) ancestor = ancestor.parent;
    return this === other || ancestor === other;
  }

  /** Never rejects. Resolves to the loss, if the hold did not last. */
  end(): Promise<LockLostError | undefined> {
    const { root, lease } = this;
    const wasLastWriter = this.writes && --root.writers === 0;
    this.open = false;
    this.request.scope?.owner?.forget(this);
    Hold.dereference(this);
    if (root.references === 0) return lease.release();
    const loss = lease.check();
    return wasLastWriter && !loss ? lease.downgrade().then(() => lease.loss) : Promise.resolve(loss);
  }

  private static dereference(ended: Hold): void {
    for (let hold = ended; --hold.references === 0 && hold.parent; hold = hold.parent) hold.parent.queue.finish(hold);
  }
}

/** Ends holds that were taken together. Resolves to the first loss among them. */
export function endAll(holds: readonly Hold[]): Promise<LockLostError | undefined> {
  if (holds.length === 1) return holds[0].end();
  return Promise.all(holds.toReversed().map((hold) => hold.end())).then((losses) => losses.find(Boolean));
}
