import type { Redis } from 'ioredis';
import type { Log } from '../core/base/log.js';
import type { Backoffs } from './backoff.js';
import { Pool } from './pool.js';
import { ReplicaChecks, type ReplicaSettings } from './replicas.js';
import type { Operation } from './script.js';
import type { Topology } from './topology.js';

export interface RouteSettings extends ReplicaSettings {
  readonly responseTimeout: number;
  readonly checkLockSyncedSlaves: boolean;
}

export interface Route {
  readonly pool: Pool;
  /** Given if replicas must confirm what is written this way. */
  readonly checks?: ReplicaChecks;
}

/**
 * Which of a master's connections an operation takes. A result can be large, and `WAIT` blocks its connection. Neither
 * may hold up a renewal or a release, nor the one the other.
 */
export class Routes {
  readonly pools: Pool[] = [];
  readonly commands: Route;
  private readonly grants: Route;
  private readonly results: Route;
  /** For an acquire that may find a result instead. */
  private readonly grantsOrResults: Route;

  constructor(
    topology: Topology,
    backoffs: Backoffs,
    settings: RouteSettings,
    log: Log,
    onOpen: (redis: Redis) => void,
  ) {
    const { responseTimeout, slavesSyncTimeout } = settings;
    const route = (checks?: ReplicaChecks): Route => {
      const pool = checks
        ? new Pool(topology, backoffs, responseTimeout + slavesSyncTimeout)
        : new Pool(topology, backoffs, responseTimeout, { onOpen });
      this.pools.push(pool);
      return { pool, checks };
    };
    const checks = settings.checkLockSyncedSlaves && new ReplicaChecks(settings, log);
    this.commands = route();
    this.results = route();
    this.grants = checks ? route(checks) : this.commands;
    this.grantsOrResults = checks ? route(checks) : this.results;
  }

  of({ grants, carriesResult, returnsResult }: Operation): Route {
    if (carriesResult || returnsResult) return grants ? this.grantsOrResults : this.results;
    return grants ? this.grants : this.commands;
  }
}
