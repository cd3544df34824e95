import { ConfigurableModuleBuilder, type DynamicModule, Module } from '@nestjs/common';
import { Redisson } from '../client/redisson.js';
import type { RedissonOptions } from '../config/options.js';
import { clientProviders, EXPORTED } from './client.providers.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<RedissonOptions>()
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createRedissonOptions')
  .setExtras({ isGlobal: true }, (definition, { isGlobal }) => ({ ...definition, global: isGlobal !== false }))
  .build();

/** Provides `RedissonClient` and `LockService`, globally unless `isGlobal` is false, and closes them with the app. */
@Module({
  providers: clientProviders((options: RedissonOptions) => Redisson.create(options), MODULE_OPTIONS_TOKEN),
  exports: EXPORTED,
})
export class RedissonModule extends ConfigurableModuleClass {
  static override forRoot(options: RedissonOptions & { isGlobal?: boolean } = {}): DynamicModule {
    return super.forRoot(options);
  }
}
