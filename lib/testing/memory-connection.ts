import { Alarm } from '../core/base/clock.js';
import { closedError, RedisUnavailableError } from '../core/contract/errors.js';
import { fakeableClock, now } from './memory-clock.js';
import type { MemoryServer } from './memory-server.js';

/** One client's way to a `MemoryServer`. Requests fail here as they would on a connection to Redis. */
export class MemoryConnection {
  private isClosed = false;
  private readonly delayed = new Set<() => void>();

  constructor(
    private readonly server: MemoryServer,
    private readonly outageTimeout: number,
  ) {}

  /** Runs `step` at once, unless the client is closed or the server is down. */
  request<T>(lockName: string, step: () => T): Promise<T> {
    return new Promise((resolve) => {
      if (this.isClosed) throw closedError(lockName);
      if (this.server.isDown) {
        throw new RedisUnavailableError('Redis is unavailable: the test is simulating an outage.', { lockName });
      }
      resolve(step());
    });
  }

  /** The same, but a success is returned with no promise, so that renewals keep up with a fake clock that jumps. */
  requestNow<T>(lockName: string, step: () => T): T | Promise<T> {
    return this.isClosed || this.server.isDown ? this.request(lockName, step) : step();
  }

  /** A change to a semaphore or latch waits out an outage, for up to `outageTimeout`. */
  change<T>(lockName: string, step: () => T): Promise<T> {
    if (this.isClosed || !this.server.isDown || this.outageTimeout === 0) return this.request(lockName, step);
    return new Promise((resolve) => {
      const send = () => {
        alarm.cancel();
        cancel();
        this.delayed.delete(send);
        resolve(this.request(lockName, step));
      };
      const alarm = new Alarm(send, fakeableClock);
      const cancel = this.whenReachable(send);
      alarm.ringBy(now() + this.outageTimeout);
      this.delayed.add(send);
    });
  }

  /** For the clean-up after a request that an outage is about to fail. It runs as the outage ends. */
  ifDown(cleanUp: () => void): void {
    if (this.server.isDown) this.server.cleanUps.push(() => this.isClosed || cleanUp());
  }

  /** Calls `retry` once, when the server is up. Returns a way to cancel. */
  whenReachable(retry: () => void): () => void {
    const cancel = this.server.recovery.watch(() => {
      if (this.server.isDown) return;
      cancel();
      retry();
    });
    return cancel;
  }

  close(): void {
    this.isClosed = true;
    for (const send of this.delayed) send();
  }
}
