import { runBlank } from '../core/base/blank-context.js';
import { LockLostError } from '../core/contract/errors.js';
import { describeLock, type LockEvents, publish } from '../core/contract/events.js';
import type { LockBody } from '../core/contract/lock-handle.js';
import type { Handle } from '../core/reentry/handle.js';
import { Hold } from '../core/reentry/hold.js';
import { currentScope } from '../core/reentry/scope.js';

type Ending = Pick<LockEvents['deposed'], 'reason' | 'error'>;

/** A body that is called when each term begins. */
export interface Duty {
  readonly body: LockBody<unknown>;
  /** Names it in the log. */
  readonly label?: string;
}

const EXPLANATIONS = {
  failed: "the leader's body threw, which ended its term",
  stopped: 'its election was stopped, which ended the term',
  released: 'the leader gave up its lock, which ended its term',
};

/** One spell as leader. It can end well before its lock is released, since that waits for its bodies. */
export class Term {
  private begun = 0;
  private running = 0;
  private ending: Ending | undefined;
  private onFinish: ((ending: Ending) => void) | undefined;
  private readonly onLastBody: (() => void)[] = [];
  /** Keeps the lock for the other bodies, once one has unlocked the handle that they share. */
  private spareHold: Hold | undefined;

  constructor(
    readonly handle: Handle,
    private readonly onError: (error: unknown, duty: Duty) => void,
  ) {}

  get isRunning(): boolean {
    const [{ open, lease }] = this.handle.holds;
    return !this.ending && open && !lease.check();
  }

  get isBodyRunning(): boolean {
    return this.running > 0;
  }

  get isCallerInBody(): boolean {
    for (let scope = currentScope(); scope; scope = scope.outer) if (scope.handle === this.handle) return true;
    return false;
  }

  /** Never rejects. Resolves when the term has ended, every body has settled and the lock is released. */
  async serve(duties: readonly Duty[]): Promise<Ending> {
    const { handle } = this;
    const [hold] = handle.holds;
    const { lease } = hold;
    const finished = new Promise<Ending>((resolve) => (this.onFinish = resolve));
    lease.listen((error) => this.end({ reason: 'lost', error }));
    hold.stopSignal = handle.signal;
    handle.beforeRelease(() => this.onUnlock(hold));
    publish('elected', this.describe());
    if (lease.check()) this.end({ reason: 'lost', error: lease.loss });
    for (const duty of duties) if (this.isRunning) this.run(duty.body).catch((error) => this.fail(error, duty));
    const ending = await finished;
    await handle.end();
    await this.spareHold?.end();
    return ending;
  }

  /** Runs `body` in the term's scope, and in no other context. Call it only while the term `isRunning`. */
  run<T>(body: LockBody<T>): Promise<T> {
    this.begun++;
    this.running++;
    return runBlank(() =>
      this.handle.run(body).finally(() => {
        if (--this.running <= 1) for (const resolve of this.onLastBody.splice(0)) resolve();
        this.finishIfIdle();
      }),
    );
  }

  /** For a caller in one of the bodies, which cannot wait for its own. */
  async otherBodiesSettled(): Promise<void> {
    if (this.running > 1) await new Promise<void>((resolve) => this.onLastBody.push(resolve));
  }

  end(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    // After a loss the signal aborts by itself, with the cause.
    if (ending.reason !== 'lost') this.handle.abort(EXPLANATIONS[ending.reason]);
    publish('deposed', { ...this.describe(), ...ending });
    this.finishIfIdle();
  }

  private finishIfIdle(): void {
    if (this.ending && this.running === 0) this.onFinish?.(this.ending);
  }

  private onUnlock(hold: Hold): void {
    const othersRunning = this.running - (this.isCallerInBody ? 1 : 0);
    // A body may unlock from outside its scope. If it is the only one, nobody else needs the lock.
    if (this.begun > 1 && othersRunning > 0) this.spareHold ??= new Hold(hold.ref, hold.lease, hold.request, hold);
    this.end({ reason: 'released', error: undefined });
  }

  private fail(error: unknown, duty: Duty): void {
    // A body that heeds its signal usually does so by throwing, and that is no fault.
    const isAbort = error instanceof LockLostError || (error as Error | undefined)?.name === 'AbortError';
    if (this.isRunning || !isAbort) this.onError(error, duty);
    this.end({ reason: 'failed', error });
  }

  private describe() {
    const [{ ref, request, lease }] = this.handle.holds;
    return { ...describeLock(ref, ref.coordinator.connection, request.options.label), token: lease.token as number };
  }
}
