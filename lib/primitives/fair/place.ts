import { type Linked, LinkedList } from '../../core/base/linked-list.js';
import type { Claim, Outcome } from '../../core/contract/claim.js';
import type { Call } from '../../redis/call.js';
import type { Reply } from '../../redis/script.js';
import { FAIR } from '../turns/lua.js';
import { type Bid, TurnPlace } from '../turns/place.js';

/** A claim with an entry in Redisson's fair queue. */
export interface Entry extends Linked<Entry> {
  readonly storedId: string;
}

/** A client's fair waiters for one name. Each has an entry in Redis, and only the first of them listens and asks again. */
export class FairPlace extends TurnPlace {
  readonly entries = new LinkedList<Entry>();
  private listener: Claim | undefined;
  /** The name is in use as a plain lock too. */
  private sharesTurns = false;

  override get id(): string {
    return FAIR;
  }

  override refused(outcome: Outcome, bid: Bid, call: Call, reply: Reply[]): void {
    super.refused(outcome, bid, call, reply);
    this.sharesTurns ||= !this.needsReleases && bid[1] !== 'try';
    this.isContended = false;
    // If the first entry was gone, those behind it are likely to be too.
    if (reply[2] === 1) this.callers.askAll();
  }

  override granted(): boolean {
    this.dequeue();
    return true;
  }

  override listen(head: Claim): void {
    // An older instance's plain release calls the fair queue's place as it would any other.
    if (this.sharesTurns) this.calls ??= this.watchCalls();
    if (head !== this.listener) this.ignoreReleases();
    this.listener = head;
    // After a grant that was handed back, the first caller has a new claim, which joined at the back.
    const entry = head as Claim & Entry;
    if (entry.ahead) this.entries.moveToFront(entry);
    this.releases ??= this.watchReleases(head);
  }

  /** Each entry leaves by itself, and the place goes with the last of all the processes' entries. */
  override leave(): undefined {
    this.ignoreReleases();
  }
}
