import type { Wake } from '../core/contract/claim.js';
import type { Call } from './call.js';
import { tagOf } from './keys.js';
import type { Operation } from './script.js';

/** What a lock, semaphore or latch may ask of its client's connections. */
export interface Transport {
  /** Stands for this client in a name's queue of processes. */
  readonly clientId: string;
  /** How long a request id is remembered: past the last time that it could be sent again. */
  readonly markerLifetime: number;
  /** Whether a string with an expiry counts as a holder. */
  readonly waitsForStringLocks: boolean;
  /** False while the server is known to refuse pub/sub. */
  readonly canListen: boolean;
  call(operation: Operation, lockName: string, keys: readonly string[], args?: readonly (string | number)[]): Call;
  /**
   * Keeps sending a call that nobody waits for, however long an outage lasts. It never holds up a shutdown.
   * Resolves when the call has ended, in whatever way.
   */
  persist(call: Call): Promise<void>;
  /** After a failure, calls `retry` once, when the key's master is worth asking again. Returns a way to cancel. */
  whenReachable(key: string, retry: () => void): () => void;
  /** Listens on a channel. Returns a way to stop. */
  watch(channel: string, wake: Wake): () => void;
  /** Whether what an answered call wrote has reached a replica. `undefined` if that is not checked. */
  confirm(call: Call): Promise<boolean> | undefined;
}

/** Where one named object lives in Redis. */
export class RedisKey {
  constructor(
    readonly transport: Transport,
    readonly name: string,
    readonly key: string,
  ) {}

  get tag(): string {
    return tagOf(this.key);
  }
}
