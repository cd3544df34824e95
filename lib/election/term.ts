import { LockLostError } from '../core/contract/errors.js';
import { eventKindOf, type LockEvents, publish } from '../core/contract/events.js';
import type { LockBody } from '../core/contract/lock-handle.js';
import type { Handle } from '../core/reentry/handle.js';
import { currentScope } from '../core/reentry/scope.js';

type Ending = Pick<LockEvents['deposed'], 'reason' | 'error'>;

const EXPLANATIONS = {
  failed: "the leader's body threw, which ended its term",
  stopped: 'its election was stopped, which ended the term',
  released: 'the leader gave up its lock, which ended its term',
};

/** One spell as leader. It can end well before its lock is released, since that waits for the body. */
export class Term {
  isBodyRunning = false;
  private ending: Ending | undefined;
  private onEnd: ((ending: Ending) => void) | undefined;

  constructor(
    private readonly handle: Handle,
    private readonly onError: (error: unknown) => void,
  ) {}

  get isRunning(): boolean {
    const [{ open, lease }] = this.handle.holds;
    return !this.ending && open && !lease.check();
  }

  get isCallerInBody(): boolean {
    for (let scope = currentScope(); scope; scope = scope.outer) if (scope.handle === this.handle) return true;
    return false;
  }

  /** Never rejects. Resolves when the term has ended, the body has settled and the lock is released. */
  async serve(body: LockBody<unknown>): Promise<Ending> {
    const { handle } = this;
    const [{ lease }] = handle.holds;
    const ended = new Promise<Ending>((resolve) => (this.onEnd = resolve));
    publish('elected', this.describe());
    lease.listen((error) => this.end({ reason: 'lost', error }));
    if (lease.check()) this.end({ reason: 'lost', error: lease.loss });
    handle.beforeRelease(() => this.end({ reason: 'released', error: undefined }));
    this.isBodyRunning = true;
    try {
      if (!this.ending) await handle.run(body);
    } catch (error) {
      if (!this.isReactionToEnding(error)) this.onError(error);
      this.end({ reason: 'failed', error });
    }
    this.isBodyRunning = false;
    const ending = await ended;
    await handle.end();
    return ending;
  }

  end(ending: Ending): void {
    if (this.ending) return;
    this.ending = ending;
    // After a loss the signal aborts by itself, with the cause.
    if (ending.reason !== 'lost') this.handle.abort(EXPLANATIONS[ending.reason]);
    publish('deposed', { ...this.describe(), ...ending });
    this.onEnd?.(ending);
  }

  /** A body that heeds its signal usually does so by throwing, and that is no fault. */
  private isReactionToEnding(error: unknown): boolean {
    return !this.isRunning && (error instanceof LockLostError || (error as Error | undefined)?.name === 'AbortError');
  }

  private describe() {
    const { name, token, holds } = this.handle;
    const [{ ref, request }] = holds;
    const { connection } = ref.coordinator;
    return { name, ...eventKindOf(ref), connection, label: request.options.label, token: token as number };
  }
}
