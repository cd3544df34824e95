import * as v from 'valibot';
import { ConfigError } from '../core/contract/errors.js';
import {
  check,
  count,
  duration,
  flag,
  maxHoldTime,
  maxWaiters,
  oneOf,
  options,
  text,
  waitTime,
  watchdogTimeout,
  where,
} from './check.js';
import type { RedissonOptions } from './options.js';

const LONGEST_TIMEOUT = 1_000_000_000;

const timeout = v.pipe(duration(1, LONGEST_TIMEOUT), v.transform(Math.ceil));
const list = <Item extends v.GenericSchema>(item: Item) => v.array(item, 'must be a list.');
const addresses = v.pipe(list(text), v.minLength(1, 'must list at least one address.'));
const natMap = v.optional(v.record(text, text, 'must map addresses to addresses.'));

const common = {
  username: v.optional(text),
  password: v.optional(text),
  database: v.optional(count(0)),
  clientName: v.optional(text),
  timeout: v.optional(timeout),
  connectTimeout: v.optional(timeout),
};

export const BLOCKS = {
  singleServerConfig: { address: text, ...common },
  sentinelServersConfig: {
    masterName: v.pipe(text, v.minLength(1, 'must not be empty.')),
    sentinelAddresses: addresses,
    sentinelUsername: v.optional(text),
    sentinelPassword: v.optional(text),
    natMap,
    ...common,
  },
  clusterServersConfig: {
    nodeAddresses: addresses,
    natMap,
    shardedSubscriptionMode: v.optional(oneOf('AUTO', 'ON', 'OFF')),
    ...common,
  },
  masterSlaveServersConfig: { masterAddress: text, slaveAddresses: v.optional(list(text)), ...common },
  replicatedServersConfig: { nodeAddresses: addresses, ...common },
};

export type BlockName = keyof typeof BLOCKS;

export const BLOCK_NAMES = Object.keys(BLOCKS) as BlockName[];

/** The root settings that a file can hold too. */
export const ROOT = {
  waitTime: v.optional(waitTime),
  lockWatchdogTimeout: v.optional(watchdogTimeout),
  maxHoldTime: v.optional(maxHoldTime),
  maxWaiters: v.optional(maxWaiters),
  shutdownTimeout: v.optional(duration(0)),
  username: v.optional(text),
  password: v.optional(text),
  sslVerificationMode: v.optional(oneOf('STRICT', 'CA_ONLY', 'NONE')),
  sslProtocols: v.optional(list(oneOf('TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'))),
  keyPrefix: v.optional(
    where<string>((value) => typeof value === 'string' && value.isWellFormed(), 'a well-formed string'),
  ),
  fairLockWaitTimeout: v.optional(timeout),
  counterTtl: v.optional(v.pipe(duration(1), v.transform(Math.ceil))),
  waitForStringLocks: v.optional(flag),
  responseTimeout: v.optional(timeout),
  outageTimeout: v.optional(duration(0, LONGEST_TIMEOUT)),
  checkLockSyncedSlaves: v.optional(flag),
  slavesSyncTimeout: v.optional(timeout),
  lazyInitialization: v.optional(flag),
};

const isClient = (value: unknown) => typeof (value as RedissonOptions['client'])?.defineCommand === 'function';

const schema = options(
  {
    address: v.optional(text),
    client: v.optional(where(isClient, 'an ioredis Redis or Cluster')),
    credentials: v.optional(where((value) => typeof value === 'function', 'a function that gives { password }')),
    redisOptions: v.optional(where((value) => typeof value === 'object' && value !== null, 'an object')),
    ...Object.fromEntries(
      BLOCK_NAMES.map((name) => [name, v.optional(options(BLOCKS[name], `{ ${Object.keys(BLOCKS[name])[0]}: … }`))]),
    ),
    ...ROOT,
  },
  "{ address: 'redis://127.0.0.1:6379' }",
);

/** The options given that say where Redis is. */
export function sourcesIn(given: RedissonOptions): string[] {
  return (['address', 'client', ...BLOCK_NAMES] as const).filter((key) => given[key] !== undefined);
}

export function checkRedissonOptions(given: unknown): RedissonOptions {
  const checked = check(schema, given, 'Options') as RedissonOptions;
  const sources = sourcesIn(checked);
  if (sources.length > 1) throw new ConfigError(`${sources.join(' and ')} each say where Redis is. Keep only one.`);
  return checked;
}
