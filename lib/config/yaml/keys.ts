const words = (text: string) => text.trim().split(/\s+/);

/** Settings of any Redisson from 3.12 on that mean nothing in Node: threads, codecs, pools, and its own retry loops. */
export const IGNORED = new Set(
  words(`
    addressResolverGroupFactory cleanUpKeysAmount codec connectionListener decodeInExecutor eventLoopGroup executor
    keepPubSubOrder lockWatchdogBatchSize maxCleanUpDelay minCleanUpDelay nettyExecutor nettyHook nettyThreads protocol
    referenceEnabled reliableTopicWatchdogTimeout threads transportMode useLinuxNativeEpoll useScriptCache
    storageMemoryUsageListener storageStatisticsInterval useThreadClassLoader valkeyCapabilities clientAvailabilityZone
    meterRegistryProvider performanceMode registrationKey tracingProvider

    connectionMinimumIdleSize connectionPoolSize masterConnectionMinimumIdleSize masterConnectionPoolSize
    slaveConnectionMinimumIdleSize slaveConnectionPoolSize slaveSubscriptionConnectionMinimumIdleSize
    slaveSubscriptionConnectionPoolSize subscriptionConnectionMinimumIdleSize subscriptionConnectionPoolSize
    subscriptionsPerConnection idleConnectionTimeout

    failedAttempts failedSlaveCheckInterval failedSlaveNodeDetector failedSlaveReconnectionInterval pingConnectionInterval
    pingTimeout reconnectionDelay reconnectionTimeout retryAttempts retryDelay retryInterval subscriptionTimeout

    checkMasterLinkStatus checkSentinelsList checkSlaveStatusWithSyncing checkSlotsCoverage dnsMonitoring
    dnsMonitoringInterval dnsMonitoringTimes fallbackLoadingToMaster loadBalancer monitorIPChanges readMode scanInterval
    sentinelsDiscovery slaveNotUsed subscriptionMode

    keepAlive tcpKeepAlive tcpKeepAliveCount tcpKeepAliveIdle tcpKeepAliveInterval tcpNoDelay tcpUserTimeout
    sslKeystorePassword sslKeystoreType sslProvider sslTruststorePassword
  `),
);

const COMMERCIAL = 'is a mode of the commercial Redisson PRO, which this library does not have.';

/** Blocks that Java can load and Node cannot, with what to write. */
export const UNSUPPORTED_BLOCKS = new Map([
  ['proxyServersConfig', `${COMMERCIAL} Give one of its addresses in singleServerConfig.`],
  ['multiClusterServersConfig', `${COMMERCIAL} Give the primary cluster in clusterServersConfig.`],
  ['multiSentinelServersConfig', `${COMMERCIAL} Give the primary's sentinels in sentinelServersConfig.`],
  ['elasticacheServersConfig', 'is from Redisson 2. Rename it to replicatedServersConfig.'],
]);

/** Java classes that change where a lock lives or who connects. Only Redisson's defaults can be ignored. */
export const JAVA_HOOKS = new Map([
  ['nameMapper', 'Remove it, and pass the prefix that it adds as keyPrefix'],
  ['commandMapper', 'Remove it, and use a Redis whose commands keep their names'],
  ['credentialsResolver', 'Remove it, and set username and password'],
]);

/** These matter only when an address uses TLS. */
export const JAVA_TLS = new Map([
  ['sslTruststore', 'Remove it, export the CA as PEM, and pass that as redisOptions.tls.ca'],
  ['sslKeystore', 'Remove it, export the key and certificate as PEM, and pass them as redisOptions.tls.key and .cert'],
  ['sslTrustManagerFactory', 'Remove it, and pass the CA as redisOptions.tls.ca'],
  ['sslKeyManagerFactory', 'Remove it, and pass the key and certificate as redisOptions.tls.key and .cert'],
  ['sslCiphers', 'Remove it, and pass the OpenSSL names as redisOptions.tls.ciphers'],
]);

export const NUMBERS = new Set(
  words(`
    connectTimeout counterTtl database fairLockWaitTimeout lockWatchdogTimeout maxHoldTime maxWaiters outageTimeout
    responseTimeout shutdownTimeout slavesSyncTimeout timeout waitTime
  `),
);
export const FLAGS = new Set(
  words('checkLockSyncedSlaves lazyInitialization sslEnableEndpointIdentification waitForStringLocks'),
);
export const LISTS = new Set(words('nodeAddresses sentinelAddresses slaveAddresses sslProtocols'));
