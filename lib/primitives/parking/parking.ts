import { now } from '../../core/base/clock.js';
import { type Claim, type HoldClaim, outageOf, type Outcome, type Released } from '../../core/contract/claim.js';
import { isOutage } from '../../core/contract/errors.js';
import type { ParkedKind, ParkedOutcome, Parking } from '../../core/contract/parking.js';
import type { Call } from '../../redis/call.js';
import { labelKey, markerKey, tokenKey } from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import type { Operation } from '../../redis/script.js';
import { FencedClaim } from '../fenced/lock.js';
import { GONE, parking } from './lua.js';

interface Parked {
  readonly redisKey: RedisKey;
  readonly kind: ParkedKind;
  readonly parkedId: string;
  /** 0 for a plain lock, which has no counter. */
  readonly counterTtl: number;
}

/** Every operation begins with the same keys and arguments. */
function send(
  operation: Operation,
  { redisKey: { transport, name, key, tag }, parkedId, counterTtl }: Parked,
  holderId: string,
  keys: readonly string[] = [],
  args: readonly (string | number)[] = [],
): Call {
  return transport.call(
    operation,
    name,
    [key, tokenKey(tag), labelKey(tag, parkedId), ...keys],
    [holderId, parkedId, counterTtl, ...args],
  );
}

/** With no `counterTtl`, a fenced lock is renewed and released just as a plain one is. So this serves for both. */
class ResumingClaim extends FencedClaim {
  private isReleased = false;

  constructor(
    private readonly parked: Parked,
    private readonly earlierId: string,
    private readonly whenGone: () => Error,
  ) {
    super(parked.redisKey, parked.counterTtl);
  }

  override release(keepFor: number, rejoin?: boolean): Promise<Released> {
    this.isReleased = true;
    return super.release(keepFor, rejoin);
  }

  protected override acquire(lease: number): Call {
    const args = [lease, this.parked.kind, this.earlierId, this.redisKey.transport.markerLifetime];
    return send(parking.resume, this.parked, this.holderId, [this.parkedUntil, this.marker], args);
  }

  protected override refused([code]: [number, string?]): Outcome {
    if (code === GONE) throw this.whenGone();
    return { is: 'refused' };
  }

  /** A ticket whose caller got the lock is spent, even if the release has to be repeated. */
  protected override undo(): Call {
    return this.isReleased ? super.undo() : send(parking.repark, this.parked, this.holderId, [this.parkedUntil]);
  }

  private get parkedUntil(): string {
    return markerKey(this.redisKey.tag, this.parked.parkedId);
  }
}

export class RedisParking implements Parking {
  private latestClaim: HoldClaim | undefined;

  constructor(private readonly parked: Parked) {}

  async park(claim: HoldClaim, lease: number, label = ''): Promise<ParkedOutcome | undefined> {
    // Redis's JSON decoder refuses a lone surrogate, and would fail the whole batch.
    const call = send(parking.park, this.parked, idOf(claim), [], [lease, label.toWellFormed()]);
    const outcome = await this.grantOf(call);
    // An unanswered copy may have parked it for a lease that is over by now. That is a late answer, and no loss.
    const mayHaveExpired = call.inDoubt && now() - (call.sentAt as number) >= lease;
    return outcome ?? (mayHaveExpired ? { is: 'granted', sentAt: call.sentAt } : undefined);
  }

  async giveBack(claim: HoldClaim): Promise<void> {
    const discard = () => send(parking.discard, this.parked, idOf(claim));
    await discard().reply.catch((error: unknown) => {
      // Otherwise others would wait out the whole parking time, for a ticket that nobody has.
      if (isOutage(error)) void this.parked.redisKey.transport.persist(discard());
    });
  }

  newClaim(whenGone: () => Error): HoldClaim {
    return (this.latestClaim = new ResumingClaim(this.parked, idOf(this.latestClaim), whenGone));
  }

  newRenewal(whenGone: () => Error): Claim {
    const { redisKey, kind } = this.parked;
    return {
      attempt: async (lease) => {
        const outcome = await this.grantOf(send(parking.prolong, this.parked, '', [], [lease, kind])).catch(outageOf);
        if (!outcome) throw whenGone();
        return outcome;
      },
      watch: () => () => undefined,
      whenReachable: (retry) => redisKey.transport.whenReachable(redisKey.key, retry),
      abandon: () => Promise.resolve(),
    };
  }

  private async grantOf(call: Call): Promise<ParkedOutcome | undefined> {
    const reply = (await call.reply) as number | [token: number, spare: number];
    if (reply === GONE) return undefined;
    const isConfirmed = (await this.parked.redisKey.transport.confirm(call)) ?? true;
    if (!isConfirmed) return { is: 'handed-back', why: 'no-replica' };
    const [token, spare] = Array.isArray(reply) ? reply : [0, 0];
    // A lock with time to spare is as good as renewed that much later, so a short renewal is not late on a slow link.
    return { is: 'granted', token: token || undefined, sentAt: call.sentAt && Math.min(call.sentAt + spare, now()) };
  }
}

function idOf(claim: HoldClaim | undefined): string {
  return claim?.storedId ?? '';
}
