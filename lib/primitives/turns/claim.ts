import type { Outcome, Queued, Released, Turns } from '../../core/contract/claim.js';
import { callsNextInTurn, turnTakingIdOf } from '../../core/contract/holder-id.js';
import type { Call } from '../../redis/call.js';
import { turnChannel } from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import type { Reply } from '../../redis/script.js';
import { delayOf, RedisHoldClaim } from '../redis-claim.js';
import { leave, TURN_TIME } from './lua.js';

/** A waiter takes a free lock out of turn after this many refusals in a row, so dead clients cannot keep it waiting. */
const MOST_TURNS_WAITED = 3;
/**
 * The lock lies unused while a turn is kept for a client that has no pub/sub. So such a client joins the queue only
 * once it has been passed over this many times, and then asks often.
 */
const PASSED_OVER_BEFORE_JOINING = 2;
const POLL_IN_QUEUE = 150;

function turnsOf({ transport, name, key, tag }: RedisKey): Turns {
  const { clientId } = transport;
  return {
    watch: (wake) =>
      transport.watch(turnChannel(tag, clientId), (cause, text) =>
        wake(cause === 'subscribed' ? undefined : text === 'next' ? TURN_TIME : 0),
      ),
    leave: async () => void (await transport.call(leave, name, [key], [clientId]).reply),
  };
}

/** A claim whose client waits in the name's queue of processes. */
export abstract class TurnTakingClaim extends RedisHoldClaim {
  /** It asks without taking a place in the queue. */
  private staysOutside = false;
  private hasJoined = false;
  private turnsWaited = 0;

  override attempt(lease: number, willWait: boolean, timesPassedOver = 0): Promise<Outcome> {
    this.staysOutside = !this.redisKey.transport.canListen && timesPassedOver < PASSED_OVER_BEFORE_JOINING;
    return super.attempt(lease, willWait);
  }

  protected override get holderId(): string {
    return turnTakingIdOf(this.serial);
  }

  /** The scripts' `intent`. */
  protected intent(willWait: boolean): string {
    if (!willWait || this.turnsWaited >= MOST_TURNS_WAITED) return 'try';
    if (this.staysOutside) return 'poll';
    return this.hasJoined ? 'stay' : 'join';
  }

  /** The scripts' `client` in a release. */
  protected rejoiner(rejoin: boolean): string {
    const { transport } = this.redisKey;
    return rejoin && transport.canListen ? transport.clientId : '';
  }

  protected callsNext(holder: string): boolean {
    return callsNextInTurn(holder);
  }

  protected override refused(reply: [number, string?], willWait: boolean): Outcome {
    const refusal = super.refused(reply, willWait);
    if (refusal.is !== 'refused') return refusal;
    const { holder } = refusal;
    this.turnsWaited = holder === '' ? this.turnsWaited + 1 : 0;
    if (!willWait || holder === undefined) return refusal;
    this.hasJoined = !this.staysOutside;
    const mustPoll = this.hasJoined && !this.redisKey.transport.canListen;
    const retryIn = mustPoll ? POLL_IN_QUEUE : refusal.retryIn;
    if (holder === '') return { is: 'not-our-turn', retryIn, queued: this.queued('turn') };
    return { ...refusal, retryIn, queued: this.queued(this.callsNext(holder) ? 'holder' : 'outsider') };
  }

  protected override released(reply: Reply, call: Call): Released {
    if (!Array.isArray(reply)) return super.released(reply, call);
    if (reply.length === 0) return { held: true, listeners: 0, calledNext: turnsOf(this.redisKey) };
    return { held: true, listeners: 0, retryIn: delayOf(reply[0] as number), queued: this.queued('turn') };
  }

  private queued(behind: Queued['behind']): Queued {
    return { turns: turnsOf(this.redisKey), behind };
  }
}
