import { LinkedList } from '../core/base/linked-list.js';
import type { Outcome } from '../core/contract/claim.js';
import { isParked, nextHolderId } from '../core/contract/holder-id.js';
import type { LockKind } from '../core/contract/options.js';
import type { MemoryChannel } from '../flight/memory-channel.js';
import { type Mode } from '../primitives/lock-shape.js';
import { now } from './memory-clock.js';
import { Expiries } from './memory-expiries.js';

/** Every live holder goes by one id, so that no waiter backs off on a timer that a test may have stopped. */
const THIS_PROCESS = nextHolderId();

/** The half of a read-write lock that a kind is, if either. */
export const modeOf = (kind: LockKind) => (kind === 'read' || kind === 'write' ? kind : undefined);

/** One caller of a lock. */
export class Caller {
  readonly holderId = nextHolderId();
  isQueued = false;
  ahead: Caller | undefined;
  behind: Caller | undefined;

  constructor(readonly kind: LockKind) {}
}

/** A lock of any kind, by the rules that the scripts follow in Redis. */
export class MemoryLock {
  /** Of the present holders. Left out for a plain, fair or fenced lock. */
  mode: Mode;
  readonly fairQueue = new LinkedList<Caller>();
  lastToken = 0;
  private readonly holders = new Expiries();
  private waitingWriter: Caller | undefined;

  constructor(private readonly channel: MemoryChannel) {}

  isHeld(): boolean {
    this.holders.removeExpired();
    return this.holders.size > 0;
  }

  holderIds(): string[] {
    return this.isHeld() ? this.holders.ids() : [];
  }

  /** When the last hold ends. */
  expiry(): number | undefined {
    return this.isHeld() ? this.holders.latest() : undefined;
  }

  attempt(caller: Caller, lease: number, willWait: boolean): Outcome {
    const { kind } = caller;
    if (this.isBusyFor(caller)) {
      if (willWait) this.enqueue(caller);
      const holder = (this.mode ? undefined : this.holderIds().find(isParked)) ?? THIS_PROCESS;
      return { is: 'refused', holder, retryIn: (this.expiry() ?? Infinity) - now() };
    }
    this.dequeue(caller);
    if (kind === 'write') this.waitingWriter = undefined;
    this.mode = modeOf(kind);
    this.holders.set(caller.holderId, now() + lease);
    if (kind !== 'fenced') return { is: 'granted' };
    this.lastToken = Math.max(this.lastToken + 1, Date.now() * 1000);
    return { is: 'granted', token: this.lastToken };
  }

  /** Records a caller who was refused and will ask again. */
  enqueue(caller: Caller): void {
    if (caller.kind === 'write' && this.isHeld() && this.mode === 'read') this.waitingWriter = caller;
    if (caller.kind !== 'fair' || caller.isQueued) return;
    caller.isQueued = true;
    this.fairQueue.push(caller);
  }

  renew(caller: Caller, lease: number): boolean {
    if (!this.isHeldBy(caller)) return false;
    this.holders.extend(caller.holderId, now() + lease);
    return true;
  }

  downgrade(caller: Caller): boolean {
    if (!this.isHeldBy(caller)) return false;
    this.mode = 'read';
    this.channel.announce();
    return true;
  }

  /** Ends a hold or a wait. False if the caller held nothing. */
  release(caller: Caller, keepFor: number): boolean {
    const held = this.isHeldBy(caller) && this.holders.delete(caller.holderId);
    if (held && keepFor > 0) this.holders.set(`${caller.holderId}:0`, now() + keepFor);
    const keptOthersOut = this.fairQueue.first === caller || this.waitingWriter === caller;
    this.dequeue(caller);
    if (this.waitingWriter === caller) this.waitingWriter = undefined;
    if (keptOthersOut || (held && (this.mode !== 'read' || !this.isHeld()))) this.channel.announce();
    return held;
  }

  /** Moves a hold to another id, with a new expiry. False if `from` holds nothing. */
  swap(from: string, to: string, expiry: number): boolean {
    if (!this.isHeld() || !this.holders.delete(from)) return false;
    this.holders.set(to, expiry);
    this.channel.announce();
    return true;
  }

  /** Drops these holds. False if there were none. */
  evict(ids: readonly string[]): boolean {
    return this.isHeld() && ids.filter((id) => this.holders.delete(id)).length > 0;
  }

  /** Drops every hold without a word to its holder. */
  forgetHolders(): void {
    this.holders.clear();
  }

  private isHeldBy({ holderId }: Caller): boolean {
    return this.isHeld() && this.holders.get(holderId) !== undefined;
  }

  private isBusyFor(caller: Caller): boolean {
    if (caller.kind === 'read') return (this.isHeld() && this.mode === 'write') || this.waitingWriter !== undefined;
    const isBehindOthers = caller.kind === 'fair' && (this.fairQueue.first ?? caller) !== caller;
    return this.isHeld() || isBehindOthers;
  }

  private dequeue(caller: Caller): void {
    if (caller.isQueued) this.fairQueue.remove(caller);
    caller.isQueued = false;
  }
}
