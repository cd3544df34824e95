import { printable } from '../core/base/text.js';
import type { CoreSettings } from '../core/contract/settings.js';
import type { TransportSettings } from '../redis/transport.js';
import type { RedissonOptions } from './options.js';
import { checkRedissonOptions, sourcesIn } from './schema.js';
import { blockOf, describe, serversOf } from './servers.js';

export interface Settings extends CoreSettings, TransportSettings {
  readonly keyspace: string;
  readonly fairLockWaitTimeout: number;
  readonly counterTtl: number | undefined;
  readonly lazyInitialization: boolean;
  /** `address: undefined`, as from an environment variable that is not set. */
  readonly isAddressUnset: boolean;
}

const PUBLISHING = { AUTO: 'both', ON: 'sharded', OFF: 'plain' } as const;

/** Checks the options and fills in their defaults, with no I/O. */
export function settingsOf(given: RedissonOptions = {}): Settings {
  const options = checkRedissonOptions(given);
  const servers = serversOf(options);
  const isSingleServer = servers.type === 'direct' && !servers.options.sentinels && !options.masterSlaveServersConfig;
  const { keyPrefix = '' } = options;
  const address = printable(describe(servers));
  const database = (servers.type === 'direct' ? servers.options.db : blockOf(options)?.database) ?? 0;
  return {
    servers,
    address,
    credentials: options.credentials,
    isAddressUnset: 'address' in given && sourcesIn(options).length === 0,
    keyspace: JSON.stringify([address, database, keyPrefix]),
    publishing:
      servers.type === 'cluster'
        ? PUBLISHING[options.clusterServersConfig?.shardedSubscriptionMode ?? 'AUTO']
        : 'plain',
    keyPrefix,
    waitTime: options.waitTime ?? Infinity,
    lockWatchdogTimeout: options.lockWatchdogTimeout ?? 30_000,
    fairLockWaitTimeout: options.fairLockWaitTimeout ?? 300_000,
    maxHoldTime: options.maxHoldTime ?? Infinity,
    maxWaiters: options.maxWaiters ?? Infinity,
    counterTtl: options.counterTtl,
    waitForStringLocks: options.waitForStringLocks ?? false,
    responseTimeout: options.responseTimeout ?? blockOf(options)?.timeout ?? 3000,
    outageTimeout: options.outageTimeout ?? 15_000,
    shutdownTimeout: options.shutdownTimeout ?? 10_000,
    checkLockSyncedSlaves: options.checkLockSyncedSlaves ?? !isSingleServer,
    requiresReplicaCheck: options.checkLockSyncedSlaves === true,
    slavesSyncTimeout: options.slavesSyncTimeout ?? 1000,
    lazyInitialization: options.lazyInitialization ?? false,
  };
}
