// Written against release df2dd8f, and never to be changed to suit a later one.
import { Injectable, Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import {
  Config,
  currentLock,
  type LockEvents,
  type LockKind,
  LockLostError,
  type LockOptions,
  LockService,
  type NamedLockOptions,
  onLockEvent,
  type PermitOptions,
  Redisson,
  RedissonClient,
  RedissonError,
  RedissonExceptionFilter,
  RedissonModule,
  type RedissonOptions,
  runAsOwner,
  runDetached,
  WithLock,
  type WithLockOptions,
  WithPermit,
  type WithPermitOptions,
} from 'nestjs-redisson';
import { RedissonTestingModule, type TakenLock, useTestLocks } from 'nestjs-redisson/testing';

const options: RedissonOptions = { address: 'redis://127.0.0.1:6379', keyPrefix: 'shop:', lockWatchdogTimeout: 10_000 };
const brief: LockOptions = { waitTime: 100, leaseTime: 1000, holdAtLeast: 10, signal: AbortSignal.timeout(100) };
const fair: NamedLockOptions = { ...brief, kind: 'fair' };
const three: PermitOptions = { permits: 3, reentrant: false };
const skipping: WithLockOptions<'skip'> = { onBusy: 'skip', waitTime: 0 };
const limited: WithPermitOptions<'throw'> = { permits: 2 };

// Options are read as well as written, so their members may not widen.
export const numbers: (number | undefined)[] = [brief.waitTime, skipping.waitTime, three.permits, limited.permits];
export const signals: (AbortSignal | undefined)[] = [fair.signal, skipping.signal, limited.signal];

// These stop compiling if a union gains a member.
export const isShared: Record<LockKind, boolean> = {
  plain: false,
  fair: false,
  fenced: false,
  read: true,
  write: false,
};
const STATUS: Record<RedissonError['code'], number> = {
  CLIENT_CLOSED: 503,
  INVALID_CONFIG: 500,
  LOCK_BUSY: 409,
  LOCK_CONFLICT: 500,
  LOCK_LOST: 500,
  LOCK_NOT_HELD: 500,
  REDIS_UNAVAILABLE: 503,
};

export function outcomeOf(error: unknown): unknown {
  if (error instanceof LockLostError && error.completed) return error.result;
  return error instanceof RedissonError ? STATUS[error.code] : 500;
}

@Injectable()
export class Stock {
  constructor(
    private readonly locks: LockService,
    private readonly client: RedissonClient,
  ) {}

  @WithLock((id: number) => `product-${id}`, { kind: 'fenced', waitTime: 500 })
  async reserve(id: number): Promise<number> {
    return currentLock(`product-${id}`)?.token ?? 0;
  }

  @WithLock(['stock', 'prices'], skipping)
  async recount(): Promise<void> {}

  @WithPermit('exports', limited)
  async export(): Promise<string> {
    return this.locks.withPermit('disk', ({ name }) => name, three);
  }

  async byHand(): Promise<boolean> {
    await using held = await this.locks.lock(['a', 'b'], fair);
    await held.extend(1000);
    const lock = this.client.getMultiLock(this.client.getLock('c'), this.client.getReadWriteLock('d').writeLock());
    await runAsOwner(() => lock.lock(brief).then(() => lock.unlock()));
    return runDetached(() => this.locks.isLocked('a'));
  }

  async count(): Promise<boolean> {
    const permits = this.client.getPermitExpirableSemaphore('e');
    const one: string = await permits.acquire({ leaseTime: 1000 });
    const several: string[] = await permits.tryAcquire({ permits: 2 });
    await permits.release([one, ...several]);
    await this.client.getSemaphore('f').acquire({ permits: 2, waitTime: 100 });
    return this.client.getCountDownLatch('g').await({ waitTime: 100 });
  }
}

@Module({
  imports: [
    RedissonModule.forRoot({ ...options, isGlobal: true }),
    RedissonModule.forRootAsync({ useFactory: (path: string) => Config.fromYAMLFile(path), inject: ['PATH'] }),
    RedissonTestingModule.forRoot({ waitTime: 0 }),
  ],
  providers: [Stock, { provide: APP_FILTER, useClass: RedissonExceptionFilter }],
})
export class AppModule {}

export const stop: () => void = onLockEvent('lost', ({ error }: LockEvents['lost']) => outcomeOf(error));

export async function outsideNest(): Promise<readonly TakenLock[]> {
  const client = await Redisson.create(Config.fromYAML(Config.toYAML(options)));
  await new Stock(new LockService(client), client).reserve(1);
  const locks = useTestLocks();
  locks.holdElsewhere('stock')();
  await locks.close();
  return locks.taken;
}
