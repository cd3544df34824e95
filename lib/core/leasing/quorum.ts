import { Alarm, type Clock } from '../base/clock.js';
import type { WaitGroup } from '../base/wait-group.js';
import {
  type HoldClaim,
  type LockSource,
  type LockState,
  type Outcome,
  outageOf,
  type Released,
  type Wake,
} from '../contract/claim.js';
import { ConfigError, isOutage } from '../contract/errors.js';

const CLOCK_DRIFT = 0.01;
/** Once one server has refused, how long the minority that granted is kept for servers yet to answer. */
const SPLIT_VOTE_PATIENCE = 50;
const LONGEST_PATIENCE = 800;

const majorityOf = (servers: readonly unknown[]) => Math.floor(servers.length / 2) + 1;

/** How long a split vote stays open. */
interface Patience {
  readonly ms: number;
  readonly clock: Clock;
}

export function sameKeyError(): ConfigError {
  return new ConfigError(
    'Two members of a red lock are the same key on the same server. Give each a server of its own.',
  );
}

interface Tally<T> {
  readonly ayes: T[];
  readonly noes: T[];
  readonly errors: unknown[];
}

/** Collects answers until a majority says yes or cannot. Once the vote is split, the rest get `patience` longer. */
function vote<T>(answers: Promise<T>[], isAye: (answer: T) => boolean, patience?: Patience): Promise<Tally<T>> {
  const tally: Tally<T> = { ayes: [], noes: [], errors: [] };
  const { ayes, noes, errors } = tally;
  const majority = majorityOf(answers);
  const spare = answers.length - majority;
  return new Promise((resolve) => {
    let open = true;
    const close = () => {
      open = false;
      alarm.cancel();
      resolve(tally);
    };
    const alarm = new Alarm(close, patience?.clock);
    const count = <V>(pile: V[], value: V) => {
      if (!open) return;
      pile.push(value);
      const everyoneAnswered = ayes.length + noes.length + errors.length === answers.length;
      if (ayes.length >= majority || noes.length > spare || errors.length > spare || everyoneAnswered) close();
      else if (patience && noes.length > 0 && ayes.length > 0) alarm.ringBy(patience.clock.now() + patience.ms);
    };
    for (const answer of answers) {
      answer.then(
        (value) => count(isAye(value) ? ayes : noes, value),
        (error: unknown) => count(errors, error),
      );
    }
  });
}

/** Whether a majority says yes. Rejects if servers that did not answer could tip it. */
async function decide<T>(answers: Promise<T>[], isAye: (answer: T) => boolean): Promise<T[] | undefined> {
  const { ayes, noes, errors } = await vote(answers, isAye);
  if (ayes.length >= majorityOf(answers)) return ayes;
  if (noes.length > answers.length - majorityOf(answers)) return undefined;
  throw errors[0];
}

/** Whether one rival has a majority. A holder has an id on each server, and those differ only in their last part. */
function hasWinner(noes: readonly Outcome[], majority: number): boolean {
  const rivals = noes.map((no) => no.is === 'refused' && no.holder?.replace(/:[^:]*$/, ''));
  return rivals.some((rival) => rivals.filter((other) => other === rival).length >= majority);
}

/** A claim on each of several independent servers, which counts while a majority of them do. */
class QuorumClaim implements HoldClaim {
  readonly drift = CLOCK_DRIFT;
  private members: HoldClaim[] = [];
  /** Those whose latest attempt failed in an outage. */
  private unreachable: HoldClaim[] = [];
  private patience = SPLIT_VOTE_PATIENCE;
  /** How many attempts in a row have got a minority, with no winner to be seen. */
  private splits = 0;

  constructor(
    private readonly servers: readonly LockSource[],
    private readonly works: readonly WaitGroup[],
    private readonly clock: Clock,
  ) {}

  async attempt(lease: number, willWait: boolean, isLastTry = false): Promise<Outcome> {
    const majority = majorityOf(this.servers);
    this.members = this.servers.map((server) => server.newClaim());
    this.unreachable = [];
    const askedAt = this.clock.now();
    const attempts = this.members.map(async (member) => {
      const outcome = await member.attempt(lease, false);
      if (outcome.is !== 'outage') return outcome;
      this.unreachable.push(member);
      throw outcome.error;
    });
    const isAye = ({ is }: Outcome) => is === 'granted' || is === 'handed-back';
    const { ayes, noes, errors } = await vote(attempts, isAye, { ms: this.patience, clock: this.clock });
    if (ayes.length >= majority) {
      const sentAt = Math.min(...ayes.map((aye) => (aye.is === 'granted' && aye.sentAt) || askedAt));
      return ayes.find(({ is }) => is === 'handed-back') ?? { is: 'granted', sentAt };
    }

    // Servers that have not answered may only be far away, so the next vote waits longer for them.
    if (ayes.length + noes.length + errors.length < this.servers.length) {
      this.patience = Math.min(this.patience * 2, LONGEST_PATIENCE);
    }
    // One server can have several addresses, so only its answers show that members keep one another out.
    const isOurs = (holder: string) => this.members.some(({ storedId }) => storedId === holder);
    const isOwnRival = noes.some((no) => no.is === 'refused' && no.holder !== undefined && isOurs(no.holder));
    this.abandon().catch(() => undefined);
    if (isOwnRival) throw sameKeyError();
    if (errors.length > this.servers.length - majority) return outageOf(errors.find(isOutage) ?? errors[0]);
    this.splits = ayes.length > 0 && !hasWinner(noes, majority) ? this.splits + 1 : 0;
    if (ayes.length === 0) return noes[0];
    // Rivals that split the vote must not come back in step, even though what each gives back wakes the others.
    const retryIn = 50 + Math.random() * 200;
    if (this.splits > 1 && willWait && !isLastTry) return { is: 'not-our-turn', retryIn, backOff: retryIn };
    return { ...noes[0], is: 'refused', retryIn };
  }

  withdraw(): void {
    for (const member of this.members) member.withdraw?.();
  }

  /** A failed attempt frees a minority, and announces that. Only news from a majority can mean a free lock. */
  watch(wake: Wake): () => void {
    const heardFrom = new Set<LockSource>();
    const stops = this.servers.map((server) =>
      server.newClaim().watch((cause) => {
        if (heardFrom.add(server).size < majorityOf(this.servers)) return;
        heardFrom.clear();
        wake(cause);
      }),
    );
    return () => stops.forEach((stop) => stop());
  }

  /** Any server that is back may complete a majority. */
  whenReachable(retry: () => void): () => void {
    const cancel = () => cancels.forEach((each) => each?.());
    const cancels = this.unreachable.map((member) =>
      member.whenReachable?.(() => {
        cancel();
        retry();
      }),
    );
    return cancel;
  }

  async renew(lease: number): Promise<boolean> {
    const renewals = this.members.map((member) => Promise.resolve(member.renew(lease)));
    return (await decide(renewals, (held) => held)) !== undefined;
  }

  async release(keepFor: number): Promise<Released> {
    const releases = this.members.map((member) => member.release(keepFor));
    // A majority ends the call, and a shutdown must still let the others' releases leave.
    releases.forEach((release, i) => this.works[i].track(release));
    return (await decide(releases, ({ held }) => held))?.[0] ?? { held: false, listeners: 0 };
  }

  async abandon(): Promise<void> {
    if (this.members.length === 0) return;
    const cleanUps = this.members.splice(0).map((member) => member.abandon());
    // The majority that answers first may be the servers that had nothing to give back.
    cleanUps.forEach((cleanUp, i) => this.works[i].track(cleanUp));
    await vote(cleanUps, () => true);
  }
}

export class QuorumLock implements LockSource {
  /** `works` holds what the shutdown of each server's client waits for. */
  constructor(
    private readonly servers: readonly LockSource[],
    private readonly works: readonly WaitGroup[],
    private readonly clock: Clock,
  ) {}

  newClaim(): HoldClaim {
    return new QuorumClaim(this.servers, this.works, this.clock);
  }

  async inspect(): Promise<LockState> {
    const states = await decide(
      this.servers.map((server) => server.inspect()),
      ({ locked }) => locked,
    );
    if (!states) return { locked: false, timeToLive: -2 };
    return { locked: true, timeToLive: Math.min(...states.map(({ timeToLive }) => timeToLive)) };
  }

  async forceUnlock(): Promise<boolean> {
    const removals = this.servers.map((server) => server.forceUnlock());
    const { ayes, errors } = await vote(removals, () => true);
    if (ayes.length < majorityOf(this.servers)) throw errors[0];
    return ayes.includes(true);
  }
}
