import { runBlank } from '../base/blank-context.js';
import type { Clock } from '../base/clock.js';
import type { Log } from '../base/log.js';
import { messageOf, quote } from '../base/text.js';
import type { WaitGroup } from '../base/wait-group.js';
import type { Claim, HoldClaim, Released } from '../contract/claim.js';
import { ClientClosedError, LockLostError } from '../contract/errors.js';
import { describeLock, publish } from '../contract/events.js';
import { canHandOff, type HoldKind, leaseOf, leaseToAskFor, type Namespace } from '../contract/kinds.js';
import type { LockRequest } from '../contract/request.js';
import type { CoreSettings } from '../contract/settings.js';
import type { LeaseIndex } from './lease-index.js';
import type { Watchdog, Watched } from './watchdog.js';

const LONGEST_MARGIN = 1000;
const LONGEST_RENEWAL_RETRY = 250;

const EXPIRED = 'its leaseTime ran out. Pass a longer one, or none to have the watchdog keep the lock';
const UNRENEWED = 'no renewal was confirmed in time. Redis was out of reach, or this process was paused or blocked';
const HELD_TOO_LONG = 'it was held for its maxHoldTime, so it is no longer renewed. Look for a body that hangs';
const VANISHED = 'it is gone from Redis, through a restart, failover, eviction or forced unlock';

/** Redis starts a lease no earlier than the request was sent, so by this time it cannot have run out. */
export function usableUntil(sentAt: number, lease: number, { drift = 0 }: Claim): number {
  return sentAt + lease * (1 - drift) - Math.min(lease / 10, LONGEST_MARGIN);
}

/** Redis's yes to a claim. */
export interface Grant<C extends Claim> {
  readonly claim: C;
  readonly token: number | undefined;
  readonly sentAt: number;
  /** The callers that wait behind it in this client. */
  readonly queue: {
    handOff(grant: Grant<C>): boolean;
    beginRelease(grant: Grant<C>): boolean;
    vacate(grant: Grant<C>, released?: Released): void;
  };
  /** Set by the first caller to hold the grant, and so present after a hand-off. */
  lease: Lease | undefined;
}

/** What a lease needs of its client. */
export interface LeaseHost {
  readonly clock: Clock;
  readonly settings: CoreSettings;
  readonly log: Log;
  readonly connection: string | undefined;
  readonly watchdog: Watchdog<Lease>;
  readonly leases: LeaseIndex<Lease>;
  /** Shutdown waits for what is counted here. */
  readonly work: WaitGroup;
}

/** The lock that a lease is on. */
interface Leased {
  readonly name: string;
  readonly kind: HoldKind;
  readonly namespace?: Namespace;
  readonly weight?: number;
  readonly work?: WaitGroup;
}

type State =
  | 'provisional' // Its caller may still be waiting for other locks, so it is renewed whatever its options say.
  | 'held' // It is renewed unless it has a `leaseTime`.
  | 'ended'; // Released or lost.

/** One hold as Redis sees it: renews it, knows until when it can be trusted, and reports its loss. */
export class Lease implements Watched {
  dueAt = 0;
  position = -1;
  loss: LockLostError | undefined;
  private state: State = 'provisional';
  /** When the present caller got it. */
  heldSince: number;
  private deadline: number;
  /** When its `holdAtLeast` is over. */
  private keepUntil: number | undefined;
  private canHandOff: boolean;
  private lastFailure: unknown;
  private lastStep: ((claim: HoldClaim) => Promise<Released>) | undefined;
  private onLoss: Set<(loss: LockLostError) => void> | undefined;

  constructor(
    private readonly host: LeaseHost,
    readonly ref: Leased,
    private readonly grant: Grant<HoldClaim>,
    /** Of the present caller: a hand-off changes it. */
    public request: LockRequest,
  ) {
    const { options } = request;
    this.heldSince = grant.sentAt;
    this.deadline = usableUntil(grant.sentAt, leaseToAskFor(ref.kind, options, host.settings), grant.claim);
    this.canHandOff = canHandOff(ref.kind, options);
    this.work.begin();
    host.leases.add(this);
    this.scheduleRenewal(grant.sentAt);
  }

  get token(): number | undefined {
    return this.grant.token;
  }

  get isProvisional(): boolean {
    return this.state === 'provisional';
  }

  get hasEnded(): boolean {
    return this.state === 'ended';
  }

  get keepsOthersOut(): boolean {
    return !this.loss && !this.grant.claim.isOvertaken;
  }

  get storedId(): string | undefined {
    return this.grant.claim.storedId;
  }

  private get duration(): number {
    return leaseOf(this.ref.kind, this.request.options, this.host.settings);
  }

  /** When its `maxHoldTime` is over. */
  private get limit(): number {
    const { maxHoldTime, leaseTime } = this.request.options;
    if (this.state !== 'held') return Infinity;
    return this.heldSince + (maxHoldTime ?? (leaseTime === undefined ? this.host.settings.maxHoldTime : Infinity));
  }

  private get isRenewed(): boolean {
    return this.state === 'provisional' || this.request.options.leaseTime === undefined;
  }

  /** The caller has all its locks, so its `leaseTime`, `holdAtLeast` and `maxHoldTime` apply from `time`. */
  start(time: number): void {
    const { holdAtLeast } = this.request.options;
    if (this.state === 'ended') return;
    this.state = 'held';
    this.heldSince = time;
    if (holdAtLeast > 0) this.keepUntil = time + holdAtLeast;
    if (this.limit < this.dueAt) this.wakeBy(this.limit);
  }

  /** The loss, if there is one. Timers can be late, so this reads the clock. */
  check(): LockLostError | undefined {
    const time = this.host.clock.now();
    if (time >= this.deadline) this.lose(this.isRenewed ? UNRENEWED : EXPIRED, this.lastFailure);
    else if (time >= this.limit) this.lose(HELD_TOO_LONG);
    return this.loss;
  }

  /** Returns a way to stop listening. */
  listen(listener: (loss: LockLostError) => void): () => void {
    const listeners = (this.onLoss ??= new Set()).add(listener);
    return () => listeners.delete(listener);
  }

  tick(time: number): void {
    if (this.check()) return;
    if (!this.isRenewed) {
      this.wakeBy(this.deadline);
      return;
    }
    this.scheduleRenewal(time);
    this.renew(this.duration)?.catch((error: unknown) => this.retryRenewal(error));
  }

  async extend(duration: number): Promise<void> {
    this.canHandOff = false;
    if (!this.check()) await this.renew(duration);
    if (this.check()) throw this.loss as LockLostError;
  }

  /** Asks Redis whether the hold is still there. If it does not answer, nothing changes. */
  async verify(): Promise<void> {
    if (this.state !== 'ended') await this.renew(0)?.catch(() => undefined);
  }

  /** Within its `holdAtLeast`, or if Redis does not answer, it stays a write hold. That is safe, only stricter. */
  async downgrade(): Promise<void> {
    if (this.keepFor() > 0) return;
    const held = await this.grant.claim.downgrade?.().catch(() => undefined);
    if (held === false) this.lose(VANISHED);
  }

  /** Has `release` run `step`, which must not reject, in place of the claim's own release. */
  endWith(step: (claim: HoldClaim) => Promise<Released>): void {
    this.canHandOff = false;
    this.lastStep = step;
  }

  /** Never rejects. Resolves to the loss, if the hold turns out not to have lasted. */
  release(): Promise<LockLostError | undefined> {
    const { grant, host, ref } = this;
    const lost = this.check();
    if (!lost && this.canHandOff && !this.lastFailure && grant.queue.handOff(grant)) {
      this.state = 'provisional';
      return Promise.resolve(undefined);
    }

    const keepFor = this.keepFor();
    if (lost) {
      // A late renewal may have left the key a whole lease to live.
      if (!(lost.cause instanceof ClientClosedError)) this.work.track(grant.claim.release(keepFor));
      return Promise.resolve(lost);
    }

    this.stop();
    const othersWait = grant.queue.beginRelease(grant);
    return (this.lastStep?.(grant.claim) ?? grant.claim.release(keepFor, othersWait)).then(
      (released) => {
        const { held } = released;
        if (!held && host.clock.now() < this.deadline) this.announceLoss(VANISHED);
        else if (!held) host.log.warn(`${quote(ref.name)} expired while its release was on the way.`);
        this.vacate(released);
        return this.loss;
      },
      (error: unknown) => {
        host.log.warn(`Could not release ${quote(ref.name)}, so it will expire: ${messageOf(error)}`);
        this.work.track(grant.claim.release(keepFor));
        this.vacate();
        return undefined;
      },
    );
  }

  lose(reason: string, cause?: unknown): void {
    if (this.state === 'ended') return;
    this.stop();
    this.announceLoss(reason, cause);
    this.vacate();
  }

  /** What is left of its `holdAtLeast`. */
  keepFor(): number {
    return this.keepUntil === undefined ? 0 : Math.max(Math.ceil(this.keepUntil - this.host.clock.now()), 0);
  }

  private renew(duration: number): Promise<void> | undefined {
    const sentAt = this.host.clock.now();
    const confirm = (held: boolean): undefined => {
      // The timer may be late, and an answer that comes after the deadline must not save the lease.
      this.check();
      if (!held) this.lose(VANISHED);
      else this.deadline = Math.max(this.deadline, usableUntil(sentAt, duration, this.grant.claim));
      this.lastFailure = undefined;
    };
    const held = this.grant.claim.renew(duration);
    return typeof held === 'boolean' ? confirm(held) : held.then(confirm);
  }

  private retryRenewal(error: unknown): void {
    if (this.state === 'ended') return;
    this.lastFailure = error;
    this.wakeBy(Math.min(this.dueAt, this.host.clock.now() + Math.min(this.duration / 12, LONGEST_RENEWAL_RETRY)));
    publish('renewalFailed', { ...this.describe(), error });
  }

  private scheduleRenewal(from: number): void {
    const period = this.duration / 3;
    // Rounded down to common ticks, so that locks taken at about the same time renew in one batch.
    const grain = period / 16;
    this.wakeBy(Math.floor((from + period) / grain) * grain);
  }

  private wakeBy(time: number): void {
    this.dueAt = Math.min(time, this.deadline, this.limit);
    this.host.watchdog.schedule(this);
  }

  private get work(): WaitGroup {
    return this.ref.work ?? this.host.work;
  }

  private vacate(released?: Released): void {
    this.grant.queue.vacate(this.grant, released);
    this.work.end();
  }

  private describe() {
    return describeLock(this.ref, this.host.connection, this.request.options.label);
  }

  private stop(): void {
    this.state = 'ended';
    this.host.watchdog.remove(this);
    this.host.leases.delete(this);
  }

  private announceLoss(reason: string, cause?: unknown): void {
    const { name, label } = this.describe();
    const where = label === undefined ? '' : ` in ${quote(label)}`;
    const error = new LockLostError(`Lost ${quote(name)}${where}: ${reason}.`, { lockName: name, cause });
    this.loss = error;
    // Listeners must not inherit the locks or the async context of whichever caller happened to notice.
    runBlank(() => {
      // Letting a fixed lease run out is a common way to use one.
      if (reason !== EXPIRED) this.host.log.warn(error.message);
      for (const listener of this.onLoss ?? []) listener(error);
      publish('lost', { ...this.describe(), error });
    });
  }
}
