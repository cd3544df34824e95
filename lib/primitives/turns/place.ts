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

/** A client with no pub/sub cannot be called, so it looks often enough to catch its turn. */
const POLL_WITHOUT_MESSAGES = 150;
const LONGEST_TURN = 10_000;
/** A free lock is taken out of turn after this many refusals in a row, or a lost machine's places would each cost a turn. */
const MOST_TURNS_WAITED = 3;

/** One subscription. The first thing that it hears is that it has begun. */
export class Watch {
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
  protected turnsWaited = 0;
  protected calls: Watch | undefined;
  protected releases: Watch | undefined;
  private readonly serial = nextSerial();
  private roundTrip = 0;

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
    const delay = 2 * this.roundTrip + (this.redisKey.transport.canListen ? 0 : POLL_WITHOUT_MESSAGES);
    return Math.min(Math.ceil(delay), LONGEST_TURN);
  }

  bid(willWait: boolean, isLastTry: boolean): Bid {
    // A caller who will not wait must not use up the turn of those who have.
    if (!willWait) return isLastTry && this.isQueued ? [this.id, 'try', 0] : NO_PLACE;
    const jumps = isLastTry || this.turnsWaited >= MOST_TURNS_WAITED;
    return [this.id, jumps ? 'jump' : this.isQueued ? 'stay' : 'join', this.turnTime];
  }

  refused(outcome: Outcome, [, intent]: Bid, { sentAt }: Call, _reply: Reply[]): void {
    if (intent === 'try') {
      // Those behind it have yet to take a place.
      if (!this.isQueued) this.callers.wake(0);
      return;
    }
    this.roundTrip = now() - (sentAt as number);
    this.turnsWaited = outcome.is === 'not-our-turn' ? this.turnsWaited + 1 : 0;
    this.needsReleases = outcome.is === 'refused' && !this.callsNext(outcome.holder ?? '');
    this.queue();
  }

  /** Answers whether the callers behind must go on waiting for a turn. */
  granted([place]: Bid, _reply: number): boolean {
    if (place === '') return this.isQueued;
    this.isQueued = this.needsReleases = false;
    this.turnsWaited = 0;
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
    this.isQueued = this.needsReleases = false;
    this.turnsWaited = 0;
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
    this.isQueued = this.isContended = true;
    if (!this.redisKey.transport.canListen) this.callers.wake(POLL_WITHOUT_MESSAGES);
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
