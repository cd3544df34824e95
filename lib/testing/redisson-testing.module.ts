import { type DynamicModule, Module } from '@nestjs/common';
import { clientProviders, EXPORTED } from '../nest/client.providers.js';
import { TestLocks, type TestLocksOptions } from './test-locks.js';

/** Stands in for `RedissonModule`, with no Redis. It also provides `TestLocks`. */
@Module({})
export class RedissonTestingModule {
  static forRoot({ isGlobal = true, ...options }: TestLocksOptions & { isGlobal?: boolean } = {}): DynamicModule {
    return {
      module: RedissonTestingModule,
      global: isGlobal,
      providers: [
        { provide: TestLocks, useFactory: () => new TestLocks(options) },
        ...clientProviders(({ client }: TestLocks) => client, TestLocks),
      ],
      exports: [TestLocks, ...EXPORTED],
    };
  }
}
