// Written against release df2dd8f, and never to be changed to suit a later one.
import type { Lock, LockHandle, LockOptions, LockService, ReadWriteLock, RedissonClient } from 'nestjs-redisson';

export const handle: LockHandle = {
  name: 'stock',
  signal: new AbortController().signal,
  token: undefined,
  assertHeld: () => undefined,
  unlock: async () => undefined,
  extend: async () => undefined,
  run: async (body) => body(handle),
  [Symbol.asyncDispose]: async () => undefined,
};

export class FakeLock implements Lock {
  readonly name = 'stock';
  readonly waits: (number | undefined)[] = [];

  async withLock<T>(body: (held: LockHandle) => T | PromiseLike<T>, options?: LockOptions): Promise<T> {
    return body(await this.lock(options));
  }

  async lock(options?: LockOptions): Promise<LockHandle> {
    this.waits.push(options?.waitTime);
    return handle;
  }

  tryLock = async () => null;
  unlock = async () => undefined;
  forceUnlock = async () => false;
  isLocked = async () => false;
  isExists = async () => false;
  remainTimeToLive = async () => -2;
  getHoldCount = async () => 0;
  isHeldByCurrentOwner = async () => false;
}

export const readWrite: ReadWriteLock = {
  name: 'stock',
  readLock: () => new FakeLock(),
  writeLock: () => new FakeLock(),
};

export const client: Pick<RedissonClient, 'getLock' | 'getReadWriteLock' | 'shutdown'> = {
  getLock: () => new FakeLock(),
  getReadWriteLock: () => readWrite,
  shutdown: async () => undefined,
};

export const service: Pick<LockService, 'withLock' | 'tryLock' | 'withPermit'> = {
  withLock: async (_names, body) => body(handle),
  tryLock: async () => null,
  withPermit: async (_name, body) => body(handle),
};
