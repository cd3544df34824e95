export type { ExpirableAcquireOptions, PermitExpirableSemaphore } from './client/expirable-semaphore.js';
export type { CountDownLatch } from './client/latch.js';
export type { Lock, ReadWriteLock } from './client/lock.js';
export { Redisson } from './client/redisson.js';
export { RedissonClient } from './client/redisson-client.js';
export { currentLock, runAsOwner, runDetached } from './client/scopes.js';
export type { AcquireOptions, Semaphore } from './client/semaphore.js';
export type {
  ClusterServersConfig,
  MasterSlaveServersConfig,
  NatMap,
  RedissonOptions,
  ReplicatedServersConfig,
  SentinelServersConfig,
  SingleServerConfig,
} from './config/options.js';
export { Config } from './config/yaml/config.js';
export {
  ClientClosedError,
  ConfigError,
  LockBusyError,
  LockConflictError,
  LockLostError,
  LockNotHeldError,
  RedissonError,
  type RedissonErrorCode,
  RedisUnavailableError,
} from './core/contract/errors.js';
export type { LockEvents } from './core/contract/events.js';
export type { LockBody, LockHandle } from './core/contract/lock-handle.js';
export type { LockKind, LockOptions, WaitOptions } from './core/contract/options.js';
export type { Election, ElectionOptions } from './election/election.js';
export type { SingleFlightOptions } from './flight/options.js';
export type { LockReport } from './inspection/report.js';
export type { OnBusy } from './nest/decorator-types.js';
export { type LockNames, LockService, type NamedLockOptions, type PermitOptions } from './nest/lock.service.js';
export { RedissonExceptionFilter } from './nest/redisson-exception.filter.js';
export {
  RedissonModule,
  type RedissonModuleAsyncOptions,
  type RedissonModuleOptions,
  type RedissonOptionsFactory,
} from './nest/redisson.module.js';
export { SingleFlight, type SingleFlightDecoratorOptions } from './nest/single-flight.decorator.js';
export { getLockServiceToken, getRedissonClientToken, InjectLockService, InjectRedissonClient } from './nest/tokens.js';
export { WhileLeader, type WhileLeaderOptions } from './nest/while-leader.decorator.js';
export {
  type LockDecoratorOptions,
  type PermitDecoratorOptions,
  WithLock,
  type WithLockOptions,
  WithPermit,
  type WithPermitOptions,
} from './nest/with-lock.decorator.js';
export { onLockEvent } from './observability/listen.js';
export type { LockSnapshot } from './presence/snapshot.js';
export type { Credentials } from './redis/credentials.js';
