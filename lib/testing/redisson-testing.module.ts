import { type DynamicModule, Module } from '@nestjs/common';
import { withClient } from '../nest/client.providers.js';
import type { ModuleExtras } from '../nest/redisson.module.js';
import { tokenFor } from '../nest/tokens.js';
import { TestLocks, type TestLocksOptions } from './test-locks.js';

/** The token of the `TestLocks` of the testing module with this `name`, or else of the unnamed one. */
export function getTestLocksToken(name?: string): typeof TestLocks | string {
  return tokenFor(TestLocks, 'TestLocks', name);
}

/** Stands in for `RedissonModule`, with no Redis. It also provides `TestLocks`. */
@Module({})
export class RedissonTestingModule {
  /**
   * Gives the app in-memory locks. Import it once for each connection, with that connection's `name`.
   *
   * @example
   * const module = await Test.createTestingModule({ imports: [RedissonTestingModule.forRoot()], providers: [Stock] }).compile();
   * module.get(TestLocks).holdElsewhere('stock');
   */
  static forRoot({ isGlobal = true, elections, ...options }: TestLocksOptions & ModuleExtras = {}): DynamicModule {
    const token = getTestLocksToken(options.name);
    return withClient(
      {
        module: RedissonTestingModule,
        global: isGlobal,
        providers: [{ provide: token, useFactory: () => new TestLocks(options) }],
        exports: [token],
      },
      { name: options.name, input: token, elections: () => elections, create: ({ client }: TestLocks) => client },
    );
  }
}
