// What a user's app does, compiled and run against the packed package.
import 'reflect-metadata';
import { strict as assert } from 'node:assert';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { Config, LockBusyError, LockService, RedissonModule, WithLock } from 'nestjs-redisson';

const address = process.env.REDIS_URL as string;

@Injectable()
class Catalog {
  constructor(private readonly locks: LockService) {}

  @WithLock((id: number) => `product-${id}`)
  async typeOfKey(id: number): Promise<string> {
    await assert.rejects(this.locks.lock(`product-${id}`, { reentrant: false, waitTime: 0 }), LockBusyError);
    const redis = new Redis(address);
    return redis.type(`product-${id}`).finally(() => redis.disconnect());
  }
}

@Module({ imports: [RedissonModule.forRoot(Config.fromYAML(Config.toYAML({ address })))], providers: [Catalog] })
class AppModule {}

export async function takeRealLock(): Promise<void> {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  assert.equal(await app.get(Catalog).typeOfKey(7), 'hash');
  assert.equal(await app.get(LockService).isLocked('product-7'), false);
  await app.close();
}
