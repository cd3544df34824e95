import { quote } from '../base/text.js';
import { Busy } from '../contract/busy.js';
import type { Outcome } from '../contract/claim.js';
import { RedisUnavailableError } from '../contract/errors.js';

const WHY_HANDED_BACK = {
  'no-replica': 'no replica confirmed it. Check replication, or see slavesSyncTimeout and checkLockSyncedSlaves',
  late: 'the answer came when its lease had run out. Check the network, or use a longer lease',
};

export function handedBack(lockName: string, why: keyof typeof WHY_HANDED_BACK): RedisUnavailableError {
  const message = `${quote(lockName)} was granted and handed back: ${WHY_HANDED_BACK[why]}.`;
  return new RedisUnavailableError(message, { lockName });
}

/** What a queue last found in its way. A wait whose time is up ends with that. */
export class Obstacle {
  /** When Redis was first found out of reach. `Infinity` if the latest attempt was answered. */
  outageSince = Infinity;
  private failure: RedisUnavailableError | undefined;
  private busy: Busy | undefined;
  /** The number of the last caller to come before `busy` was seen. The holder may have gone before any later one came. */
  private lastWitness = 0;

  constructor(private readonly name: string) {}

  /** `arrivals` is how many callers had come when the attempt was sent. */
  note(outcome: Outcome, sentAt: number, arrivals: number): void {
    if (outcome.is === 'outage') return this.fail(outcome.error, sentAt);
    if (outcome.is === 'handed-back' && outcome.why === 'no-replica')
      return this.fail(handedBack(this.name, outcome.why), sentAt);
    this.failure = undefined;
    this.outageSince = Infinity;
    if (outcome.is === 'refused') this.sawHolder(new Busy(this.name, outcome.holder), arrivals);
    else if (outcome.is === 'not-our-turn' || outcome.is === 'handed-back') this.busy = undefined;
  }

  sawHolder(busy: Busy, arrivals: number): void {
    this.busy = busy;
    this.lastWitness = Math.max(this.lastWitness, arrivals);
  }

  /** `undefined` if Redis must be asked first. A caller for whom there is no room is turned away by any holder. */
  verdictOn({ number, hasNoRoom }: { number: number; hasNoRoom: boolean }): Busy | RedisUnavailableError | undefined {
    const { failure } = this;
    if (failure) return new RedisUnavailableError(failure.message, { lockName: this.name, cause: failure.cause });
    return number <= this.lastWitness || hasNoRoom ? this.busy : undefined;
  }

  private fail(error: RedisUnavailableError, sentAt: number): void {
    this.failure = error;
    this.outageSince = Math.min(this.outageSince, sentAt);
  }
}
