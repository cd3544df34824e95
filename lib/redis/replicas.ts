import type { Redis } from 'ioredis';
import type { Connection } from './connection.js';
import { replicationOf } from './server.js';

/** Asks whether a replica has the writes made so far on one connection. One `WAIT` serves all who ask together. */
export class ReplicaCheck {
  private running: Promise<unknown> = Promise.resolve();
  private next: Promise<boolean> | undefined;
  private hadReplicas = false;

  constructor(
    private readonly connection: Connection,
    private readonly timeout: number,
  ) {}

  /** True also if there are no replicas. */
  confirm(): Promise<boolean> {
    // A check that is already running may not cover the latest writes.
    return (this.next ??= this.running.then(() => {
      const check = this.connection.request((redis) => this.check(redis));
      this.next = undefined;
      this.running = check.catch(() => undefined);
      return check;
    }));
  }

  private async check(redis: Redis): Promise<boolean> {
    if (!this.hadReplicas && (await this.standsAlone(redis))) return true;
    return (await redis.wait(1, this.timeout)) > 0 || this.standsAlone(redis);
  }

  /** A server that will not say is taken to have replicas. */
  private async standsAlone(redis: Redis): Promise<boolean> {
    const replication = await replicationOf(redis);
    this.hadReplicas = !(replication?.isMaster && replication.replicas === 0);
    return !this.hadReplicas;
  }
}
