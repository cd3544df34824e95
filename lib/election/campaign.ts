import { acquire } from '../core/acquire.js';
import { runBlank } from '../core/base/blank-context.js';
import { Alarm, sleepUntil } from '../core/base/clock.js';
import { messageOf, quote } from '../core/base/text.js';
import { Busy } from '../core/contract/busy.js';
import { closedError, isOutage, misplacedBodyError } from '../core/contract/errors.js';
import { originOf } from '../core/contract/holder-id.js';
import type { ResolvedOptions } from '../core/contract/request.js';
import type { Coordinator } from '../core/session/coordinator.js';
import type { InspectableLockRef } from '../core/session/lock-ref.js';
import type { Election, ElectionOptions } from './election.js';
import { resolveElectionOptions } from './options.js';
import { type Duty, Term } from './term.js';

const SHORTEST_PAUSE = 1000;
const LONGEST_PAUSE = 30_000;

/** For each client and name, the last bid in line. */
const lastBids = new WeakMap<Coordinator, Map<string, Promise<unknown>>>();

/** A body can outlast its lock, so the lock alone would not keep two elections of one client apart. */
function afterEarlierBids<T>({ coordinator, name }: InspectableLockRef, bid: () => Promise<T>): Promise<T> {
  const byName = lastBids.get(coordinator) ?? new Map<string, Promise<unknown>>();
  const previous = byName.get(name);
  const latest = (previous ? previous.then(bid) : bid()).finally(() => {
    if (byName.get(name) === latest) byName.delete(name);
  });
  lastBids.set(coordinator, byName.set(name, latest));
  return latest;
}

/** What a campaign is for. */
export interface CampaignPlan {
  readonly duties: readonly Duty[];
  readonly options: ElectionOptions | undefined;
  /** Called once: when the first term begins, the first attempt at one fails, or the campaign stops. */
  readonly onFirstAnswer?: () => void;
}

/** Bids for a fenced lock, serves a term, and bids again, until it is stopped. The core does all waiting and renewing. */
export class Campaign implements Election {
  // Really private, so that logging an election does not walk the whole client.
  readonly #ref: InspectableLockRef;
  readonly #duties: readonly Duty[];
  readonly #options: ResolvedOptions;
  readonly #stopping = new AbortController();
  readonly #onShutdown = () => this.#leave();
  #onFirstAnswer: (() => void) | undefined;
  #bidding: Promise<unknown> | undefined;
  #term: Term | undefined;
  #backOff = SHORTEST_PAUSE;

  constructor(ref: InspectableLockRef, { duties, options, onFirstAnswer }: CampaignPlan) {
    const { name, coordinator } = ref;
    if (duties.some(({ body }) => typeof body !== 'function')) throw misplacedBodyError(name);
    this.#ref = ref;
    this.#duties = duties;
    this.#onFirstAnswer = onFirstAnswer;
    this.#options = resolveElectionOptions(options, name, this.#stopping.signal);
    if (coordinator.closed) throw closedError(name);
    coordinator.onShutdown.add(this.#onShutdown);
    // It outlives the request that started it. Inside a body that holds the name, a bid would also re-enter that.
    void runBlank(() => this.#run());
  }

  /** The term that is running, or that has ended and is waiting for its bodies. */
  get term(): Term | undefined {
    return this.#term;
  }

  get isLeader(): boolean {
    return this.#term?.isRunning ?? false;
  }

  async leader(): Promise<{ host: string; pid: number } | null> {
    const { holder = '' } = await this.#ref.source.inspect();
    return originOf(holder) ?? null;
  }

  async stop(): Promise<void> {
    this.#leave();
    const { name, coordinator } = this.#ref;
    if (this.#term?.isCallerInBody) return this.#term.otherBodiesSettled();
    if ((await this.#bidEndsInTime()) || coordinator.closed) return;
    coordinator.log.warn(
      `The leader for ${quote(name)} has not finished within shutdownTimeout of being stopped. It keeps its lock until it does. Have its body end when its signal aborts.`,
    );
  }

  #leave(): void {
    this.#ref.coordinator.onShutdown.delete(this.#onShutdown);
    runBlank(() => this.#stopping.abort());
    this.#term?.end({ reason: 'stopped', error: undefined });
    this.#noteAnswer();
  }

  #noteAnswer(): void {
    this.#onFirstAnswer?.();
    this.#onFirstAnswer = undefined;
  }

  /**
   * False if the body is still running after `shutdownTimeout`. A release has a time limit of its own. None of a
   * shutdown's shared time is spent, since an election can be stopped long before one.
   */
  #bidEndsInTime(): Promise<boolean> {
    const { clock, settings } = this.#ref.coordinator;
    return new Promise((resolve) => {
      const alarm = new Alarm(() => {
        if (this.#term?.isBodyRunning) resolve(false);
      }, clock);
      alarm.ringBy(clock.now() + settings.shutdownTimeout);
      void Promise.resolve(this.#bidding).then(() => {
        alarm.cancel();
        resolve(true);
      });
    });
  }

  get #isStopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** No term begins once closing has begun, though one that is running lasts until it is stopped. */
  #mayBeginTerm(): boolean {
    if (this.#ref.coordinator.isClosing) this.#leave();
    return !this.#isStopped;
  }

  async #run(): Promise<void> {
    const { clock } = this.#ref.coordinator;
    while (!this.#isStopped) {
      const pause = await afterEarlierBids(this.#ref, () => (this.#bidding = this.#bid()));
      this.#noteAnswer();
      if (pause > 0 && !this.#isStopped) await sleepUntil(clock.now() + pause, clock, this.#stopping.signal);
    }
  }

  /** Waits for the lock and serves one term. Never rejects, and resolves to how long to pause before the next bid. */
  async #bid(): Promise<number> {
    const { clock, log } = this.#ref.coordinator;
    if (!this.#mayBeginTerm()) return 0;
    // The first bid does not wait, or a follower would never report its first answer.
    const options = this.#onFirstAnswer ? { ...this.#options, waitTime: 0 } : this.#options;
    let handle;
    try {
      handle = await acquire([this.#ref], options);
    } catch (error) {
      if (!this.#isStopped) log.warn(this.#report('Could not campaign', error));
      return isOutage(error) ? SHORTEST_PAUSE : this.#nextBackOff();
    }
    if (handle instanceof Busy) return options.waitTime === 0 ? 0 : SHORTEST_PAUSE;
    if (!this.#mayBeginTerm()) return handle.end().then(() => 0);

    const electedAt = clock.now();
    this.#term = new Term(handle, (error, { label }) =>
      log.error(this.#report('The leader failed', error, label), error),
    );
    const serving = this.#term.serve(this.#duties);
    this.#noteAnswer();
    const { reason } = await serving;
    this.#term = undefined;
    if (clock.now() - electedAt > LONGEST_PAUSE) this.#backOff = SHORTEST_PAUSE;
    return reason === 'lost' ? 0 : this.#nextBackOff();
  }

  #nextBackOff(): number {
    const pause = this.#backOff;
    this.#backOff = Math.min(2 * pause, LONGEST_PAUSE);
    return pause;
  }

  #report(problem: string, error: unknown, label = this.#options.label): string {
    const where = label === undefined ? '' : ` in ${quote(label)}`;
    const next = this.#isStopped ? '' : ' This process will campaign again.';
    return `${problem} for ${quote(this.#ref.name)}${where}: ${quote(messageOf(error))}.${next}`;
  }
}
