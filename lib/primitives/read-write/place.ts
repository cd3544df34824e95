import type { Outcome } from '../../core/contract/claim.js';
import type { Call } from '../../redis/call.js';
import type { Reply } from '../../redis/script.js';
import { type Bid, TurnPlace } from '../turns/place.js';

export class WriterPlace extends TurnPlace {
  /** One of our readers may be outlasted by other readers, such as Java's. */
  protected override callsNext(holder: string): boolean {
    return holder.endsWith(':write') && super.callsNext(holder);
  }
}

/** A client's readers share one place. Those who are waiting when its turn comes all go in, and later ones do not. */
export class ReaderPlace extends TurnPlace {
  private goingAlong = 0;

  override get id(): string {
    return `${super.id}:r`;
  }

  override bid(willWait: boolean, isLastTry: boolean): Bid {
    if (!willWait || this.goingAlong === 0) return super.bid(willWait, isLastTry);
    this.goingAlong--;
    return [this.id, 'along', this.turnTime];
  }

  override refused(outcome: Outcome, bid: Bid, call: Call, reply: Reply[]): void {
    if (bid[1] !== 'try') this.goingAlong = 0;
    super.refused(outcome, bid, call, reply);
  }

  override granted(bid: Bid, reply: number): boolean {
    if (this.isQueued && bid[0] !== '') this.goingAlong = this.callers.count - 1;
    return super.granted(bid, reply);
  }

  override leave(): Promise<void> | undefined {
    this.goingAlong = 0;
    return super.leave();
  }
}
