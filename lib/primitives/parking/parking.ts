import type { HoldClaim, Outcome, Released } from '../../core/contract/claim.js';
import { isOutage } from '../../core/contract/errors.js';
import type { ParkedKind, Parking } from '../../core/contract/parking.js';
import type { Call } from '../../redis/call.js';
import { lockChannel, markerKey, processQueueKey, tokenKey, turnKey } from '../../redis/keys.js';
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
    [key, tokenKey(tag), processQueueKey(tag), turnKey(tag), ...keys],
    [holderId, parkedId, lockChannel(tag), counterTtl, ...args],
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

  async park(claim: HoldClaim, lease: number): ReturnType<Parking['park']> {
    const call = send(parking.park, this.parked, idOf(claim), [], [lease]);
    if ((await call.reply) === GONE) return undefined;
    const isConfirmed = (await this.parked.redisKey.transport.confirm(call)) ?? true;
    return { unconfirmed: !isConfirmed, sentAt: call.sentAt };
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
}

function idOf(claim: HoldClaim | undefined): string {
  return claim?.storedId ?? '';
}
