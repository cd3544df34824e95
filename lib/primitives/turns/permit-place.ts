import type { Callers, Outcome } from '../../core/contract/claim.js';
import type { Call } from '../../redis/call.js';
import type { RedisKey } from '../../redis/redis-key.js';
import type { Reply } from '../../redis/script.js';
import { ECHO, REJOINED_AS_LOOKOUT } from './permit-lua.js';
import { type Bid, TurnPlace } from './place.js';

/** The place of the callers who each need the same number of a semaphore's permits. */
export class PermitPlace extends TurnPlace {
  private echoes = 0;

  constructor(
    redisKey: RedisKey,
    callers: Callers,
    private readonly permits: number,
    private readonly leaveWith: (id: string) => Call,
  ) {
    super(redisKey, callers);
  }

  override get id(): string {
    return `${super.id}:${this.permits}`;
  }

  /** The scripts' `has_more`. */
  hasMore([, intent]: Bid): number {
    return Number(intent !== 'try' && this.callers.count > this.callers.attemptsInFlight);
  }

  override refused(outcome: Outcome, bid: Bid, call: Call, reply: Reply[]): void {
    super.refused(outcome, bid, call, reply);
    if (bid[1] !== 'try') this.needsReleases = reply[2] === 1;
  }

  override granted(bid: Bid, reply: number): boolean {
    if (reply === 0) return super.granted(bid, reply);
    this.dequeue();
    this.needsReleases = reply === REJOINED_AS_LOOKOUT;
    this.queue();
    return true;
  }

  protected override onCall(text?: string): void {
    if (text === ECHO) this.echoes++;
    else super.onCall(text);
  }

  protected override onRelease(text?: string): void {
    if (text !== undefined && this.echoes-- > 0) return;
    this.echoes = 0;
    super.onRelease();
  }

  protected override sendLeave(): Call {
    return this.leaveWith(this.id);
  }
}
