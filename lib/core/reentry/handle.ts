import { onAbort } from '../base/abort.js';
import { runBlank } from '../base/blank-context.js';
import { context } from '../base/context.js';
import { quote } from '../base/text.js';
import { ConfigError, LockLostError, LockNotHeldError } from '../contract/errors.js';
import { channels, describeLock, publish, tracing } from '../contract/events.js';
import type { LockBody, LockHandle } from '../contract/lock-handle.js';
import { startBody, warnIfLazy } from './body.js';
import { endAll, type Hold, type HoldHandle } from './hold.js';
import { currentScope, Scope } from './scope.js';

// Jest 29's sandbox lacks the symbol.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for('nodejs.asyncDispose');

/** What one call holds: one lock, or several that stand and fall together. */
export class Handle implements HoldHandle {
  readonly token: number | undefined;
  // Really private, so that logging or serialising a handle does not walk the whole client.
  readonly #holds: readonly Hold[];
  readonly #acquiredAt: number;
  #byName: Map<string, Hold[]> | undefined;
  #controller: AbortController | undefined;
  #ending: Promise<LockLostError | undefined> | undefined;
  #onEnd: (() => void)[] | undefined;
  #beforeRelease: (() => void) | undefined;

  constructor(
    readonly name: string,
    holds: readonly Hold[],
    acquiredAt: number,
  ) {
    this.#holds = holds;
    this.#acquiredAt = acquiredAt;
    this.token = holds.length === 1 ? holds[0].lease.token : undefined;
    for (const hold of holds) hold.handle = this;
    if (channels.acquired.hasSubscribers) {
      publish('acquired', { ...this.#describe(), waitTime: acquiredAt - holds[0].request.since });
    }
  }

  get holds(): readonly Hold[] {
    return this.#holds;
  }

  /** Several only in a multi lock, whose members may be on different clients. */
  holdsNamed(name: string): readonly Hold[] {
    if (this.#holds.length === 1) return name === this.name ? this.#holds : [];
    if (!this.#byName) {
      this.#byName = new Map();
      for (const hold of this.#holds) this.#byName.set(hold.ref.name, [...this.holdsNamed(hold.ref.name), hold]);
    }
    return this.#byName.get(name) ?? [];
  }

  get signal(): AbortSignal {
    if (this.#controller) return this.#controller.signal;
    const controller = (this.#controller = new AbortController());
    if (this.#ending) {
      // A known loss aborts the signal at once, unless the lease has since been handed off to another caller.
      const lost = this.#holds.find(
        ({ lease, request, parent }) => lease.loss && (parent ?? lease.request === request),
      );
      if (lost) controller.abort(lost.lease.loss);
      void this.#ending.then((loss) => loss && runBlank(() => controller.abort(loss)));
      return controller.signal;
    }
    const abort = (reason: unknown) => controller.abort(reason);
    for (const { lease, stopSignal } of this.#holds) {
      if (lease.check()) abort(lease.loss);
      else this.onEnd(lease.listen(abort));
      if (stopSignal?.aborted) abort(stopSignal.reason);
      else if (stopSignal) this.onEnd(onAbort(stopSignal, abort));
    }
    return controller.signal;
  }

  assertHeld(): void {
    if (this.#ending) {
      throw new LockNotHeldError(`${quote(this.name)} has been released. Take it again before using it.`, {
        lockName: this.name,
      });
    }
    for (const { lease } of this.#holds) {
      const loss = lease.check();
      if (loss) throw loss;
    }
  }

  async unlock(): Promise<void> {
    const isRepeat = this.#ending !== undefined;
    const loss = await this.end();
    if (loss && !isRepeat) throw loss;
  }

  async extend(ms: number): Promise<void> {
    if (!(typeof ms === 'number' && ms > 0 && ms <= Number.MAX_SAFE_INTEGER)) {
      throw new ConfigError('extend() takes a positive number of milliseconds.', { lockName: this.name });
    }
    this.assertHeld();
    await Promise.all(this.#holds.map(({ lease }) => lease.extend(Math.ceil(ms))));
  }

  async run<T>(body: LockBody<T>): Promise<T> {
    const scope = this.openScope();
    try {
      const result = await this.runIn(scope, body);
      warnIfLazy(result, body, this.#holds[0]);
      return result;
    } finally {
      scope.close();
    }
  }

  openScope(): Scope {
    return new Scope(this, currentScope());
  }

  runIn<T>(scope: Scope, body: LockBody<T>): Promise<T> {
    this.assertHeld();
    const { aroundBody } = tracing;
    if (aroundBody) return context.run(scope, () => aroundBody(this, () => startBody(body, this)));
    return context.run(scope, startBody<T>, body, this);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock();
  }

  /** Releases once, and never rejects. Resolves to the loss, if the hold did not last. */
  end(): Promise<LockLostError | undefined> {
    if (this.#ending) return this.#ending;
    // Noticing a loss runs listeners, and one of them may unlock. Let that happen before anything is half done.
    for (const { lease } of this.#holds) lease.check();
    this.#beforeRelease?.();
    this.#ending ??= this.#observe(endAll(this.#holds));
    return this.#ending;
  }

  /** Releases under a body that may still be at work, and tells it so through `signal`. */
  revoke(reason: string): void {
    if (this.#ending) return;
    this.abort(reason);
    void this.end();
  }

  /** Aborts `signal`, and leaves the hold as it is. */
  abort(reason: string): void {
    const error = new LockLostError(`Lost ${quote(this.name)}: ${reason}.`, { lockName: this.name });
    const controller = (this.#controller ??= new AbortController());
    runBlank(() => controller.abort(error));
  }

  /** Sets the one callback that runs just before the release. If the callback calls `end`, it runs again. */
  beforeRelease(callback: () => void): void {
    this.#beforeRelease = callback;
  }

  /** Called once the release has been answered. */
  onEnd(callback: () => void): void {
    (this.#onEnd ??= []).push(callback);
  }

  /** The same hold, showing the token of one of its locks. */
  withToken(token: number): LockHandle {
    return {
      name: this.name,
      token,
      signal: this.signal,
      assertHeld: () => this.assertHeld(),
      unlock: () => this.unlock(),
      extend: (ms) => this.extend(ms),
      run: (body) => this.run(body),
      [Symbol.asyncDispose]: () => this.unlock(),
    };
  }

  #observe(ending: Promise<LockLostError | undefined>): Promise<LockLostError | undefined> {
    if (!this.#onEnd && !channels.released.hasSubscribers) return ending;
    const holdTime = this.#holds[0].ref.coordinator.clock.now() - this.#acquiredAt;
    return ending.then((error) => {
      for (const callback of this.#onEnd ?? []) callback();
      publish('released', { ...this.#describe(), holdTime, error });
      return error;
    });
  }

  #describe() {
    const [{ ref, request }] = this.#holds;
    const lock = describeLock(ref, ref.coordinator.connection, request.options.label, this.name);
    return { ...lock, handle: this, reentered: this.#holds.every(({ parent }) => parent) };
  }
}

/** The error for a caller whose body completed although its lock was lost. */
export function lostAfterCompleting({ message, lockName, cause }: LockLostError, result: unknown): LockLostError {
  return new LockLostError(`${message} The body completed, and its work was not undone.`, {
    lockName,
    cause,
    completed: true,
    result,
  });
}
