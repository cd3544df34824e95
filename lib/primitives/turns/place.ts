import { now } from '../../core/base/clock.js';
import type { Callers, Claim, Outcome, Place, Released, Wake } from '../../core/contract/claim.js';
import { callsNextInTurn, nextSerial } from '../../core/contract/holder-id.js';
import type { Call } from '../../redis/call.js';
import { turnChannel } from '../../redis/keys.js';
import type { RedisKey } from '../../redis/redis-key.js';
import type { Reply } from '../../redis/script.js';
import { leave } from './lock-lua.js';
import { TURN_TIME } from './lua.js';

/** The scripts' `BID`. */
export type Bid = readonly [place: string, intent: 'try' | 'jump' | 'join' | 'stay' | 'along', turnTime: number];

export const NO_PLACE: Bid = ['', 'try', 0];

/** Within how many milliseconds each message has a place ask. Any other message is that number itself. */
const DELAYS: Record<string, number | undefined> = { turn: 0, yield: 5, next: TURN_TIME };

/**
 * A client with no pub/sub cannot be called, so it polls, often enough to catch its turn. The name lies unused until it
 * does, so it polls more often while its wait is still short.
 */
const POLLING = { shortest: 10, longest: 150, shareOfWait: 1 / 8 };
const LONGEST_TURN = 10_000;
/** A name that has been free for this long is taken out of turn, or a lost machine's places would each cost a turn. */
const LONGEST_IDLE = 3 * TURN_TIME;

/** One subscription. The first thing that it hears is that it has begun. */
class Watch {
  hasBegun = false;
  readonly stop: () => void;

  constructor(watch: (wake: Wake) => () => void, wake: (text: string | undefined) => void) {
    this.stop = watch((_, text) => {
      this.hasBegun = true;
      wake(text);
    });
  }
}

/** A wait queue's place in the name's queue of processes. Its claims tell it what Redis answers. */
export class TurnPlace implements Place {
  isContended = false;
  protected isQueued = false;
  /** Every waiting process hears a release, so it is listened for only if the holder will not call the next in turn. */
  protected needsReleases = false;
  /** Since when every attempt has found the name free, and somebody else's to take. */
  private idleSince = Infinity;
  protected calls: Watch | undefined;
  protected releases: Watch | undefined;
  private readonly serial = nextSerial();
  private queuedAt = 0;
  private roundTrip = 0;
  private latestRoundTrip = Infinity;

  constructor(
    protected readonly redisKey: RedisKey,
    protected readonly callers: Callers,
  ) {}

  get id(): string {
    return `${this.redisKey.transport.clientId}:${this.serial}`;
  }

  get isListening(): boolean {
    return (this.calls ?? this.releases) !== undefined && [this.calls, this.releases].every((w) => w?.hasBegun ?? true);
  }

  /** Long enough for the call to arrive and the attempt to return, with time to spare. */
  get turnTime(): number {
    const delay = 2 * this.roundTrip + (this.redisKey.transport.canListen ? 0 : POLLING.longest);
    return Math.min(Math.ceil(delay), LONGEST_TURN);
  }

  bid(willWait: boolean, isLastTry: boolean): Bid {
    // A caller who will not wait must not use up the turn of those who have.
    if (!willWait) return isLastTry && this.isQueued ? [this.id, 'try', 0] : NO_PLACE;
    const jumps = isLastTry || (this.isQueued && now() - this.idleSince >= LONGEST_IDLE);
    return [this.id, jumps ? 'jump' : this.isQueued ? 'stay' : 'join', this.turnTime];
  }

  refused(outcome: Outcome, [, intent]: Bid, { sentAt }: Call, _reply: Reply[]): void {
    if (intent === 'try') {
      // Those behind it have yet to take a place.
      if (!this.isQueued) this.callers.wake(0);
      return;
    }
    const time = now();
    // One slow answer is a hiccup, not distance.
    this.roundTrip = Math.min(time - (sentAt as number), this.latestRoundTrip);
    this.latestRoundTrip = time - (sentAt as number);
    this.idleSince = outcome.is === 'not-our-turn' ? Math.min(this.idleSince, time) : Infinity;
    this.needsReleases = outcome.is === 'refused' && !this.callsNext(outcome.holder ?? '');
    this.queue();
  }

  /** Answers whether the callers behind must go on waiting for a turn. */
  granted([place]: Bid, _reply: number): boolean {
    if (place === '') return this.isQueued;
    this.dequeue();
    this.ignoreReleases();
    return false;
  }

  /** `next` is set if the release has put the place at the back of the queue. */
  released({ listeners, next }: Released, calledAnother: boolean): void {
    this.isContended ||= calledAnother || listeners > 0;
    if (next) this.queue();
  }

  listen(head: Claim): void {
    if (!this.isQueued) return;
    this.calls ??= this.watchCalls();
    if (this.needsReleases) this.releases ??= this.watchReleases(head);
    else this.ignoreReleases();
  }

  leave(): Promise<void> | undefined {
    this.ignoreReleases();
    if (!this.isQueued) return undefined;
    this.dequeue();
    return this.sendLeave().reply.then(() => {
      // The next caller's attempt may have overtaken this, and so lost its place.
      if (this.callers.count > 0) this.callers.wake(0);
    });
  }

  close(): void {
    this.calls?.stop();
    this.calls = undefined;
    this.isContended = false;
  }

  /** Whether this holder's release will call the next in turn. Java's and older instances' may only announce it. */
  protected callsNext(holder: string): boolean {
    return callsNextInTurn(holder);
  }

  protected sendLeave(): Call {
    const { transport, name, key } = this.redisKey;
    return transport.call(leave, name, [key], [this.id]);
  }

  protected queue(): void {
    const time = now();
    if (!this.isQueued) this.queuedAt = time;
    this.isQueued = this.isContended = true;
    if (this.redisKey.transport.canListen) return;
    const { shortest, longest, shareOfWait } = POLLING;
    this.callers.wake(Math.min(Math.max((time - this.queuedAt) * shareOfWait, shortest), longest));
  }

  protected dequeue(): void {
    this.isQueued = this.needsReleases = false;
    this.idleSince = Infinity;
  }

  /** In these two, no `text` means that the subscription has begun, and a message may have been missed. */
  protected onCall(text = 'turn'): void {
    this.callers.wake(DELAYS[text] ?? (Number(text) || 0));
  }

  protected onRelease(_text?: string): void {
    this.callers.wake(0);
  }

  protected watchCalls(): Watch {
    const { transport, tag } = this.redisKey;
    return new Watch(
      (wake) => transport.watch(turnChannel(tag, this.id), wake),
      (text) => this.onCall(text),
    );
  }

  protected watchReleases(head: Claim): Watch {
    return new Watch(
      (wake) => head.watch(wake),
      (text) => this.onRelease(text),
    );
  }

  protected ignoreReleases(): void {
    this.releases?.stop();
    this.releases = undefined;
  }
}
