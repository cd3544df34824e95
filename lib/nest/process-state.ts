import type { RedissonClient } from '../client/redisson-client.js';
import { shared } from '../core/base/shared.js';

/** A client, and the `name` of the module that made it. */
export interface Connection {
  readonly name: string | undefined;
  readonly client: RedissonClient;
  /** False if its module keeps decorators from campaigning. */
  readonly elections?: boolean;
}

interface ProcessState {
  /** The connections of every app, closed ones included until the next is added. */
  connections: Connection[];
  /** The clients of `useTestLocks`. */
  readonly standIns: Map<string | undefined, RedissonClient>;
  /** The names that `forRoot` has been called with, whether or not an app has started. */
  readonly declared: Set<string | undefined>;
  /** The reasons of the signals that have cancelled a wait. */
  readonly cancellations: WeakSet<object>;
}

/** Two copies of the package share it. Other versions read it, so only add to its shape. */
export const processState = shared<ProcessState>('nest', () => ({
  connections: [],
  standIns: new Map(),
  declared: new Set(),
  cancellations: new WeakSet(),
}));
