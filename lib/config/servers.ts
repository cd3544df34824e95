import type { ConnectionOptions } from 'node:tls';
import type { Cluster, ClusterNode, Redis, RedisOptions } from 'ioredis';
import { ConfigError } from '../core/contract/errors.js';
import type { Servers } from '../redis/servers.js';
import { type Address, parseAddress } from './address.js';
import type { NatMap, RedissonOptions, ServersConfig } from './options.js';

export const DEFAULT_ADDRESS = 'redis://127.0.0.1:6379';

/** ioredis 5.6 looks up only IPv4 addresses, and leaves a dead socket to the system's two-hour check. */
const NETWORK = { family: 0, keepAlive: 30_000 };

export function blockOf(options: RedissonOptions): (ServersConfig & { natMap?: NatMap }) | undefined {
  return (
    options.singleServerConfig ??
    options.sentinelServersConfig ??
    options.clusterServersConfig ??
    options.masterSlaveServersConfig ??
    options.replicatedServersConfig
  );
}

/** Turns any way of saying where Redis is into ioredis's terms. */
export function serversOf(options: RedissonOptions): Servers {
  const {
    client,
    sentinelServersConfig: sentinel,
    clusterServersConfig: cluster,
    replicatedServersConfig: replicated,
  } = options;
  refuseKeyPrefix(options.redisOptions);
  refuseFixedCredentials(options, options, options.redisOptions, blockOf(options));
  if (client) return fromClient(client, options);

  if (sentinel) {
    const addresses = parseAll(sentinel.sentinelAddresses, 'sentinelAddresses', 26379);
    const shared = connectionTo(addresses[0], options);
    const { sentinelUsername, sentinelPassword } = sentinel;
    const ownLogin = sentinelPassword === undefined ? {} : defined({ sentinelUsername, sentinelPassword });
    // As in Redisson, sentinels are first asked with no credentials, and then with the master's.
    const borrowsLogin = (shared.sentinelPassword ?? sentinelPassword) === undefined && shared.password !== undefined;
    const mastersLogin = {
      sentinelUsername: shared.sentinelUsername ?? sentinelUsername ?? shared.username,
      sentinelPassword: shared.password,
    };
    const tls = shared.tls && { enableTLSForSentinelMode: true, sentinelTLS: shared.tls };
    const sentinels = addresses.map(({ endpoint }) => endpoint);
    return {
      type: 'direct',
      options: { ...ownLogin, ...tls, ...shared, sentinels, name: sentinel.masterName } as RedisOptions,
      otherSentinelLogin: borrowsLogin ? mastersLogin : undefined,
    };
  }
  if (cluster) {
    const addresses = parseAll(cluster.nodeAddresses, 'nodeAddresses');
    const { natMap, ...redisOptions } = connectionTo(addresses[0], options);
    // Host names are kept as they are, for the sake of certificates.
    const dnsLookup = (host: string, done: (error: null, host: string) => void) => done(null, host);
    return {
      type: 'cluster',
      nodes: addresses.map(({ endpoint }) => endpoint as ClusterNode),
      options: { natMap, redisOptions, dnsLookup },
    };
  }
  if (replicated) {
    const addresses = parseAll(replicated.nodeAddresses, 'nodeAddresses');
    return {
      type: 'replicated',
      nodes: addresses.map((address) => ({ ...connectionTo(address, options), ...address.endpoint })),
    };
  }

  const master = options.masterSlaveServersConfig?.masterAddress;
  const address = parseAddress(
    master ?? options.singleServerConfig?.address ?? options.address ?? DEFAULT_ADDRESS,
    master ? 'masterAddress' : 'address',
  );
  return { type: 'direct', options: { ...connectionTo(address, options), ...address.endpoint } };
}

/** For messages. It has no credentials. */
export function describe(servers: Servers): string {
  const show = (node: ClusterNode | RedisOptions): string => {
    if (typeof node === 'number') return `127.0.0.1:${node}`;
    if (typeof node === 'string')
      return URL.parse(node.includes('://') ? node : `redis://${node}`)?.host ?? 'a cluster node';
    return (node as RedisOptions).path ?? `${node.host ?? '127.0.0.1'}:${node.port ?? 6379}`;
  };
  if (servers.type !== 'direct') return servers.nodes.map(show).join(', ');
  const { sentinels, name } = servers.options;
  return sentinels ? `${name} (sentinels ${sentinels.map(show).join(', ')})` : show(servers.options);
}

function parseAll(texts: readonly string[], setting: string, defaultPort?: number): Address[] {
  const addresses = texts.map((text, i) => parseAddress(text, `${setting}.${i}`, defaultPort));
  if (addresses.some(({ endpoint }) => 'path' in endpoint))
    throw new ConfigError(`${setting} must be TCP addresses, not sockets.`);
  if (addresses.some(({ tls }) => tls !== addresses[0].tls))
    throw new ConfigError(`${setting} must be all redis:// or all rediss://.`);
  return addresses;
}

function connectionTo(address: Address, options: RedissonOptions): RedisOptions {
  const block = blockOf(options);
  const { redisOptions } = options;
  for (const key of ['host', 'port', 'path', 'sentinels'] as const) {
    if (redisOptions?.[key] !== undefined)
      throw new ConfigError(
        `redisOptions.${key} would be ignored. Say where Redis is with address, client or a block.`,
      );
  }
  // Java ignores a database in the address, so the two would take their locks in different ones.
  if (block && address.database !== undefined && address.database !== (block.database ?? 0)) {
    throw new ConfigError('In a block, an address does not select the database. Set database instead.');
  }
  refuseFixedCredentials(options, address);
  return {
    ...NETWORK,
    ...redisOptions,
    ...defined({
      family: address.family,
      username: address.username ?? options.username ?? block?.username,
      password: address.password ?? options.password ?? block?.password,
      db: address.database ?? block?.database,
      connectionName: block?.clientName,
      connectTimeout: block?.connectTimeout,
      natMap: block?.natMap && natMapper(block.natMap),
      tls: address.tls || redisOptions?.tls ? { ...tlsOf(options), ...(redisOptions?.tls as object) } : undefined,
    }),
  };
}

function tlsOf({ sslVerificationMode, sslProtocols }: RedissonOptions): ConnectionOptions {
  const versions = sslProtocols?.toSorted();
  return defined({
    rejectUnauthorized: sslVerificationMode === 'NONE' ? false : undefined,
    checkServerIdentity: sslVerificationMode === 'CA_ONLY' ? () => undefined : undefined,
    minVersion: versions?.at(0),
    maxVersion: versions?.at(-1),
  });
}

function natMapper(map: NatMap): RedisOptions['natMap'] {
  const targets = new Map(
    Object.entries(map).map(([from, to]) => [from, parseAddress(`redis://${to}`, 'A natMap entry', 0).endpoint]),
  );
  return (announced) => {
    const colon = announced.lastIndexOf(':');
    const target = (targets.get(announced) ?? targets.get(announced.slice(0, colon))) as
      { host: string; port: number } | undefined;
    return target ? { host: target.host, port: target.port || Number(announced.slice(colon + 1)) } : null;
  };
}

function fromClient(client: Redis | Cluster, { username, password, redisOptions }: RedissonOptions): Servers {
  const overrides = { ...redisOptions, ...defined({ username, password }) };
  refuseKeyPrefix(client.options);
  if (!client.isCluster) {
    // The database may have been chosen with select().
    const db = (client as Redis).condition?.select ?? (client as Redis).options.db;
    const keepAlive = (client as Redis).options.keepAlive || NETWORK.keepAlive;
    return { type: 'direct', options: { ...(client as Redis).options, db, keepAlive, ...overrides } };
  }
  const { options, startupNodes } = client as unknown as { options: Cluster['options']; startupNodes: ClusterNode[] };
  refuseKeyPrefix(options.redisOptions);
  return {
    type: 'cluster',
    nodes: startupNodes,
    options: { ...options, redisOptions: { ...NETWORK, ...options.redisOptions, ...overrides } },
  };
}

function refuseFixedCredentials(
  { credentials }: RedissonOptions,
  ...places: ({ username?: string; password?: string } | undefined)[]
): void {
  if (!credentials || places.every((place) => (place?.username ?? place?.password) === undefined)) return;
  throw new ConfigError('credentials replaces username and password. Remove those, from the address too.');
}

function refuseKeyPrefix(options: { keyPrefix?: string } | undefined): void {
  if (!options?.keyPrefix) return;
  throw new ConfigError(
    "ioredis's keyPrefix would misname a lock's helper keys and channels. Use RedissonModule's own keyPrefix option instead.",
  );
}

function defined<T extends object>(object: T): T {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;
}
