import { handleOf } from '../core/acquire.js';
import { onAbort } from '../core/base/abort.js';
import { sleepUntil } from '../core/base/clock.js';
import { messageOf, printable, quote } from '../core/base/text.js';
import { ConfigError, isOutage } from '../core/contract/errors.js';
import { describeLock, publish } from '../core/contract/events.js';
import { leaseOf } from '../core/contract/kinds.js';
import type { Grant, Lease } from '../core/leasing/lease.js';
import type { Handle } from '../core/reentry/handle.js';
import type { ScopedRequest } from '../core/reentry/scope.js';
import type { LockRef } from '../core/session/lock-ref.js';
import type { Caller } from './caller.js';
import { type Loaded, prepare } from './result.js';
import type { LoadClaim, NewResult } from './source.js';

const STORE_RETRY_DELAY = 250;

/** One run of a caller's loader, from the grant of its lock to the release. */
export class Load {
  readonly claim: LoadClaim;
  /** Its caller's arguments or context had changed before it began, so what it reads belongs to another name. */
  readonly isMisnamed: boolean;
  private readonly handle: Handle;
  private readonly lease: Lease;

  constructor(
    readonly caller: Caller,
    grant: Grant<LoadClaim>,
    private readonly ref: LockRef,
    request: ScopedRequest,
    private readonly isInBackground = false,
  ) {
    this.claim = grant.claim;
    this.handle = handleOf(grant, ref, request);
    this.lease = this.handle.holds[0].lease;
    this.isMisnamed = !caller.hasSameName;
  }

  get isLost(): boolean {
    return this.lease.loss !== undefined;
  }

  /** Its failure may be that of its own caller, and so says nothing about the name. */
  get failsAlone(): boolean {
    return this.isCancelled || this.isMisnamed || this.isRenamed;
  }

  /** Calls the loader before it returns. */
  async run(): Promise<Loaded> {
    const { handle, caller, ref } = this;
    const { signal, label } = caller.request.options;
    const context = {
      get signal() {
        return handle.signal;
      },
    };
    const scope = handle.openScope();
    // A caller that has stopped waiting goes on under its locks, and the load must not be in there with it.
    if (signal?.aborted) scope.detach();
    const stopListening = signal && !signal.aborted ? onAbort(signal, () => scope.detach()) : undefined;
    try {
      const value = await handle.runIn(scope, () => caller.loader(context));
      if (this.isRenamed) throw new ConfigError(renamed(ref.name), { lockName: ref.name });
      // Not an error, since a name that is made from the time changes through nobody's fault.
      if (this.isMisnamed) ref.coordinator.log.warn(renamed(ref.name));
      return prepare(value, caller, ref.coordinator.log);
    } catch (error) {
      publish('loadFailed', { ...describeLock(ref, ref.coordinator.connection, label), error });
      throw error;
    } finally {
      stopListening?.();
      scope.close();
    }
  }

  async release(): Promise<void> {
    await this.handle.end();
  }

  /** Stores and releases. Answers whether the first try was accepted: further ones go on in the background. */
  store(result: NewResult): Promise<boolean> {
    return new Promise((resolve) => {
      void this.keepStoring(result, () => resolve(false)).then((isAccepted) =>
        this.release().then(() => resolve(isAccepted)),
      );
    });
  }

  private get isCancelled(): boolean {
    return this.caller.request.options.signal?.aborted === true;
  }

  /** A caller that has gone on may have changed the arguments or the context that the loader reads. */
  private get isRenamed(): boolean {
    return (this.isInBackground || this.isCancelled) && !this.caller.hasSameName;
  }

  /** The lease is renewed meanwhile, and an outage may take up to its length. */
  private async keepStoring({ text, ttl, staleFor }: NewResult, onDelay: () => void): Promise<boolean> {
    const { lease, ref } = this;
    const { clock, log, settings } = ref.coordinator;
    const finishedAt = clock.now();
    let failure: unknown;
    for (let age = 0; !lease.check() && age < leaseOf(ref.kind, lease.request.options, settings);) {
      try {
        // A lifetime that came from the result, such as a token's, has been running out.
        const stored = await this.claim.store({ text, ttl: Math.max(ttl - age, 0), staleFor });
        lease.endWith(() => Promise.resolve(stored));
        return stored.isAccepted;
      } catch (error) {
        failure = error;
        if (!isOutage(error)) break;
      }
      onDelay();
      await sleepUntil(clock.now() + STORE_RETRY_DELAY, clock);
      age = Math.floor(clock.now() - finishedAt);
    }
    if (failure) {
      const cause = printable(messageOf(failure));
      log.warn(`Could not store the result of ${quote(ref.name)}, so its load may run again: ${cause}`);
    }
    return false;
  }
}

function renamed(name: string): string {
  return `The name of ${quote(name)} changed while it was loading, so the result is not stored. Await the call before you change what the name is made of, and pass refresh: 'inline'.`;
}
