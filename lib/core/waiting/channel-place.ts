import type { Callers, Claim, Place } from '../contract/claim.js';

/** For a name with no queue of processes, whose waiters all hear every release. */
export class ChannelPlace implements Place {
  readonly isContended = false;
  isListening = false;
  private stop: (() => void) | undefined;

  constructor(private readonly callers: Callers) {}

  listen(head: Claim): void {
    this.stop ??= head.watch(() => {
      this.isListening = true;
      this.callers.wake(0);
    });
  }

  leave(): undefined {
    this.close();
  }

  close(): void {
    this.stop?.();
    this.stop = undefined;
    this.isListening = false;
  }
}
