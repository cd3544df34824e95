import type { Redis } from 'ioredis';
import { runBlank } from '../core/base/blank-context.js';
import { now } from '../core/base/clock.js';
import type { Backoffs } from './backoff.js';
import { Connection } from './connection.js';
import type { Dialled, Purpose } from './dial.js';
import { Failure } from './failures.js';
import type { Topology } from './topology.js';

interface PoolOptions {
  /** `scripts` unless given. */
  readonly purpose?: Purpose;
  onOpen?(redis: Redis): void;
  onEnd?(master: string): void;
}

/** One connection to each master for one purpose, opened when first needed and again after it ends. */
export class Pool {
  private readonly connections = new Map<string, Connection>();
  /** After a failure to connect, requests fail with that error until this time. */
  private readonly redialAt = new Map<string, number>();
  private closed = false;

  constructor(
    private readonly topology: Topology,
    private readonly backoffs: Backoffs,
    private readonly timeout: number,
    private readonly options: PoolOptions = {},
  ) {}

  to(master: string): Connection {
    const known = this.connections.get(master);
    if (known && (!known.failure || now() < (this.redialAt.get(master) ?? 0))) return known;
    // A socket would otherwise keep the context of the request that first needed it, and call back in that.
    const connection = runBlank(
      () =>
        new Connection(
          (signal) => this.open(master, signal),
          this.timeout,
          (wasOpen) => this.noteEnd(master, wasOpen),
        ),
    );
    this.connections.set(master, connection);
    return connection;
  }

  current(master: string): Connection | undefined {
    return this.connections.get(master);
  }

  close(): void {
    this.closed = true;
    for (const connection of this.connections.values())
      connection.end(new Failure('dropped', 'the client has shut down'));
  }

  private async open(master: string, signal: AbortSignal): Promise<Dialled> {
    if (this.closed) throw new Failure('unreachable', 'the client has shut down');
    const dialled = await this.topology.connect(master, this.options.purpose ?? 'scripts', signal);
    this.options.onOpen?.(dialled.redis);
    return dialled;
  }

  private noteEnd(master: string, wasOpen: boolean): void {
    if (this.closed) return;
    if (!wasOpen) this.redialAt.set(master, this.backoffs.of(master).failed());
    // Another server may have taken its place.
    this.topology.refresh().catch(() => undefined);
    this.options.onEnd?.(master);
  }
}
