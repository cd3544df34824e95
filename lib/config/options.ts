import type { Cluster, Redis, RedisOptions } from 'ioredis';
import type { Credentials } from '../redis/credentials.js';

/** What all five of Redisson's server blocks take. */
export interface ServersConfig {
  /** The ACL user. One in an address or at the root wins. */
  username?: string;
  /** One in an address or at the root wins. */
  password?: string;
  /**
   * On a cluster, any but 0 needs Valkey 9.
   * @default 0
   */
  database?: number;
  /** What `CLIENT LIST` shows for this client's connections. */
  clientName?: string;
  /**
   * The same as `responseTimeout`, which wins if both are given.
   * @default 3000
   */
  timeout?: number;
  /**
   * The longest that opening a socket may take.
   * @default 10000
   */
  connectTimeout?: number;
}

/** Maps `host:port` to `host:port`, or `host` to `host`: from what Redis announces to what can be reached. */
export type NatMap = Record<string, string>;

/** One server, or a service that looks like one. */
export interface SingleServerConfig extends ServersConfig {
  /** `redis://host:port`, `rediss://` for TLS, or `redis+uds:///path`. */
  address: string;
}

/** A master that sentinels watch over. */
export interface SentinelServersConfig extends ServersConfig {
  /** The name that the sentinels know the master by. */
  masterName: string;
  /** Such as `redis://host:26379`. The other sentinels are found from these. */
  sentinelAddresses: string[];
  /** The ACL user on the sentinels. */
  sentinelUsername?: string;
  /** Without it, sentinels are asked with no password, and then with the master's fixed one. */
  sentinelPassword?: string;
  /** From the addresses that sentinels announce to those that can be reached. */
  natMap?: NatMap;
}

/** Redis Cluster. */
export interface ClusterServersConfig extends ServersConfig {
  /** One or more nodes. The others are found from these. */
  nodeAddresses: string[];
  /** From the addresses that nodes announce to those that can be reached. */
  natMap?: NatMap;
  /**
   * `AUTO` uses plain and sharded channels both, and so suits any Java client. `ON` needs Redis 7.
   * @default 'AUTO'
   */
  shardedSubscriptionMode?: 'AUTO' | 'ON' | 'OFF';
}

/** A master at a fixed address, with replicas. */
export interface MasterSlaveServersConfig extends ServersConfig {
  /** Where locks are taken. */
  masterAddress: string;
  /** Never connected to: locks live on the master. */
  slaveAddresses?: string[];
}

/** Nodes of which any one may be the master. */
export interface ReplicatedServersConfig extends ServersConfig {
  /** Every node. Each is asked for its role. */
  nodeAddresses: string[];
}

/** Give at most one of `address`, `client` and the five blocks. Times are in milliseconds. */
export interface RedissonOptions {
  /**
   * `redis://user:password@host:port/database`, `rediss://` for TLS, or `redis+uds:///path`. It may end in `?family=`
   * or `?db=`.
   * @default 'redis://127.0.0.1:6379'
   */
  address?: string;
  /** A template: connections are opened with its settings, and nothing is sent on it. */
  client?: Redis | Cluster;
  /** One server, in Redisson's form. */
  singleServerConfig?: SingleServerConfig;
  /** A master that sentinels watch over. */
  sentinelServersConfig?: SentinelServersConfig;
  /** Redis Cluster. */
  clusterServersConfig?: ClusterServersConfig;
  /** A master at a fixed address, with replicas. */
  masterSlaveServersConfig?: MasterSlaveServersConfig;
  /** Nodes of which any one may be the master. */
  replicatedServersConfig?: ReplicatedServersConfig;

  /** The ACL user. One in an address wins. */
  username?: string;
  /** One in an address wins. */
  password?: string;
  /**
   * For passwords or tokens that change, in place of `username` and `password`. It is asked for each new connection
   * and before `expiresAt`. If it throws, or takes longer than `responseTimeout`, that counts as an outage.
   */
  credentials?: () => Credentials | Promise<Credentials>;
  /** Passed to ioredis, for TLS material and the like. */
  redisOptions?: RedisOptions;
  /**
   * `CA_ONLY` skips the host name check, and `NONE` all checks.
   * @default 'STRICT'
   */
  sslVerificationMode?: 'STRICT' | 'CA_ONLY' | 'NONE';
  /** The TLS versions to allow, from the oldest listed to the newest. Without it, Node's. */
  sslProtocols?: ('TLSv1' | 'TLSv1.1' | 'TLSv1.2' | 'TLSv1.3')[];

  /**
   * Put before every name, as by Java's `nameMapper`.
   * @default ''
   */
  keyPrefix?: string;
  /**
   * The `waitTime` of calls that give none.
   * @default Infinity
   */
  waitTime?: number;
  /**
   * The watchdog's lease, renewed every third of it.
   * @default 30000
   */
  lockWatchdogTimeout?: number;
  /**
   * The longest that the watchdog keeps a lock, for calls that give neither their own limit nor a `leaseTime`.
   * @default Infinity
   */
  maxHoldTime?: number;
  /**
   * The most callers that may wait for one name in this client. Further ones are busy at once.
   * @default Infinity
   */
  maxWaiters?: number;
  /**
   * How long a Java waiter that has died keeps its place in a fair lock's queue. Keep it equal to Java's.
   * @default 300000
   */
  fairLockWaitTimeout?: number;
  /**
   * Fencing and `withPermit` counters expire this long after their last use, and never while held.
   * @default they stay for ever
   */
  counterTtl?: number;
  /**
   * A string key with an expiry counts as a holder of a plain, fair or fenced lock. That is what `SET NX PX`, redlock
   * and redis-semaphore store, so set it for the deploy that replaces one of them.
   * @default false
   */
  waitForStringLocks?: boolean;
  /**
   * The longest one attempt waits for Redis to answer.
   * @default 3000
   */
  responseTimeout?: number;
  /**
   * The longest a waiting call rides out an unreachable Redis.
   * @default 15000
   */
  outageTimeout?: number;
  /**
   * How long closing waits for open holds.
   * @default 10000
   */
  shutdownTimeout?: number;
  /**
   * A grant counts only once a replica has it. A server with no `WAIT` draws a warning, or is refused if this is set
   * to `true`.
   * @default true, except for a single server
   */
  checkLockSyncedSlaves?: boolean;
  /**
   * How long a grant waits for a replica.
   * @default 1000
   */
  slavesSyncTimeout?: number;
  /**
   * Start without Redis, and connect on first use.
   * @default false
   */
  lazyInitialization?: boolean;
}
