// Runs outside jest, which cannot load the CommonJS transaction library beside an ESM Nest.
import { strict as assert } from 'node:assert';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClsPluginTransactional, Transactional } from '@nestjs-cls/transactional';
import { ClsModule } from 'nestjs-cls';
import { currentLock, onLockEvent, RedissonModule, WithLock } from 'nestjs-redisson';

const steps: unknown[] = [];

async function wrapWithTransaction(
  _options: unknown,
  body: () => Promise<unknown>,
  setTransaction: (transaction: object) => void,
) {
  steps.push('begin');
  setTransaction({});
  await body();
  steps.push('commit');
}

@Injectable()
class Stock {
  @WithLock((id: number) => `stock-${id}`)
  @Transactional()
  async above(_id: number) {
    steps.push(currentLock()?.name);
  }

  @Transactional()
  @WithLock((id: number) => `stock-${id}`)
  async below(_id: number) {
    steps.push(currentLock()?.name);
  }
}

const adapter = {
  connectionToken: undefined,
  optionsFactory: () => ({ wrapWithTransaction, getFallbackInstance: () => ({}) }),
};

@Module({
  imports: [
    RedissonModule.forRoot({ address: process.env.REDIS_URL }),
    ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ adapter })] }),
  ],
  providers: [Stock],
})
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
for (const type of ['acquired', 'released'] as const) onLockEvent(type, () => steps.push(type));
await app.get(Stock).above(7);
assert.deepEqual(steps.splice(0), ['acquired', 'begin', 'stock-7', 'commit', 'released']);
await app.get(Stock).below(7);
assert.deepEqual(steps, ['begin', 'acquired', 'stock-7', 'released', 'commit']);
await app.close();
