import { messageOf } from '../core/base/text.js';
import { RedisRefusedError } from '../core/contract/errors.js';
import { nextHolderId } from '../core/contract/holder-id.js';
import type { Post, PresenceStore, Topic } from '../core/contract/presence.js';
import type { Coordinator } from '../core/session/coordinator.js';

const POSTS_PER_ROUND = 500;
const LONGEST_LIFE = 15_000;
const PAUSE_AFTER_REFUSAL = 30_000;
const NONE: ReadonlySet<string> = new Set();

/** What there is to say about a name. */
export interface Draft<Body> {
  readonly body: Body;
  /** The shortest lease among the calls that it tells of. */
  lease: number;
}

interface Posted {
  /** As JSON. `undefined` until the store has confirmed the latest post. */
  body: string | undefined;
  refreshAt: number;
  beat: number;
}

/** Keeps a client's posts on one topic up to date. It sends only what has changed or is about to expire. */
export class Publisher<Body> {
  readonly author = nextHolderId();
  private readonly posted = new Map<string, Posted>();
  private round = 0;
  private pausedUntil = -Infinity;

  constructor(
    private readonly coordinator: Coordinator,
    private readonly store: PresenceStore,
    private readonly topic: Topic,
    /** The time between rounds. */
    private readonly period: number,
  ) {}

  get isEmpty(): boolean {
    return this.posted.size === 0;
  }

  /** The store refused a post a short while ago, so none is sent for now. */
  get isRefused(): boolean {
    return this.coordinator.clock.now() < this.pausedUntil;
  }

  /**
   * Never rejects. `drafts` must be from after the previous round ended. The names in `vouchedFor` are posted even
   * if nothing has changed, with a higher beat.
   */
  async publish(drafts: ReadonlyMap<string, Draft<Body>>, vouchedFor = NONE): Promise<void> {
    if (this.isRefused) return;
    const time = this.coordinator.clock.now();
    this.round++;
    const gone = [...this.posted.keys()].filter((name) => !drafts.has(name));
    const isDue = ([name, { body }]: [string, Draft<Body>]) => {
      const posted = this.posted.get(name);
      return !posted || time >= posted.refreshAt || vouchedFor.has(name) || posted.body !== JSON.stringify(body);
    };
    const urgencyOf = (name: string) => this.posted.get(name)?.refreshAt ?? time;
    const due = [...drafts].filter(isDue).sort(([a], [b]) => urgencyOf(a) - urgencyOf(b));
    await Promise.all([
      ...gone.slice(0, POSTS_PER_ROUND).map((name) => this.withdraw(name)),
      ...due.slice(0, POSTS_PER_ROUND).map(([name, draft]) => this.post(name, draft, time, vouchedFor.has(name))),
    ]);
  }

  private async post(name: string, { body, lease }: Draft<Body>, time: number, isVouchedFor: boolean): Promise<void> {
    const { lockWatchdogTimeout } = this.coordinator.settings;
    const timeToLive = Math.ceil(Math.max(Math.min(lease, lockWatchdogTimeout, LONGEST_LIFE), 3 * this.period));
    const posted = this.posted.get(name) ?? { body: undefined, refreshAt: time, beat: 0 };
    this.posted.set(name, posted);
    if (isVouchedFor && posted.body !== undefined) posted.beat++;
    const json = JSON.stringify(body);
    const isRepeat = json === posted.body;
    posted.body = undefined;
    const text = JSON.stringify({
      keyPrefix: this.store.keyPrefix,
      name,
      time: Math.round(time),
      beat: posted.beat,
      isVersioned: true,
      body,
    });
    if (!(await this.send(name, { text, timeToLive, isRepeat }))) return;
    posted.body = json;
    posted.refreshAt = time + timeToLive / 3 - this.period / 2;
  }

  /** If this fails, the post expires. */
  private withdraw(name: string): Promise<boolean> {
    this.posted.delete(name);
    return this.send(name, { text: '', timeToLive: 0 });
  }

  private async send(name: string, post: Omit<Post, 'author' | 'round'>): Promise<boolean> {
    const { author, round, coordinator } = this;
    try {
      await this.store.post(this.topic, name, { ...post, author, round });
      return true;
    } catch (error) {
      // An outage is reported by the calls that it holds up.
      if (!(error instanceof RedisRefusedError)) return false;
      this.pausedUntil = coordinator.clock.now() + PAUSE_AFTER_REFUSAL;
      coordinator.log.warnOnce(
        'presence',
        `Long holds and waits cannot be shown to other processes, so deadlocks between them go unreported. Locks are not affected. ${messageOf(error)}`,
      );
      return false;
    }
  }
}
