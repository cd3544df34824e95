import type { Redis } from 'ioredis';
import { Connection } from './connection.js';
import { Failure } from './failures.js';
import type { Topology } from './topology.js';

interface PoolEvents {
  onOpen?(redis: Redis, master: string): void;
  onEnd?(master: string): void;
}

/** One connection to each master for one purpose, opened when first needed and again after it ends. */
export class Pool {
  private readonly connections = new Map<string, Connection>();
  private closed = false;

  constructor(
    private readonly topology: Topology,
    private readonly timeout: number,
    private readonly events: PoolEvents = {},
  ) {}

  to(master: string): Connection {
    const known = this.connections.get(master);
    if (known && !known.isSpent) return known;
    const connection = new Connection(
      (signal) => this.open(master, signal),
      this.timeout,
      () => this.events.onEnd?.(master),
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

  private async open(master: string, signal: AbortSignal): Promise<Redis> {
    if (this.closed) throw new Failure('unreachable', 'the client has shut down');
    const redis = await this.topology.connect(master, signal);
    this.events.onOpen?.(redis, master);
    return redis;
  }
}
