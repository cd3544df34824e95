import { ConfigurableModuleBuilder, type ConfigurableModuleCls, type DynamicModule, Module } from '@nestjs/common';
import { Redisson } from '../client/redisson.js';
import type { RedissonOptions } from '../config/options.js';
import { clientProviders, EXPORTED } from './client.providers.js';

const definition = new ConfigurableModuleBuilder<RedissonOptions>()
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createRedissonOptions')
  .setExtras({ isGlobal: true }, (module, { isGlobal }) => ({ ...module, global: isGlobal !== false }))
  .build();

// Spelt out, because the inferred type is declared in a syntax that TypeScript 5.1 cannot read.
const Configurable: ConfigurableModuleCls<RedissonOptions, 'forRoot', 'createRedissonOptions', { isGlobal: boolean }> =
  definition.ConfigurableModuleClass;

/** Provides `RedissonClient` and `LockService`, globally unless `isGlobal` is false, and closes them with the app. */
@Module({
  providers: clientProviders((options: RedissonOptions) => Redisson.create(options), definition.MODULE_OPTIONS_TOKEN),
  exports: EXPORTED,
})
export class RedissonModule extends Configurable {
  static override forRoot(options: RedissonOptions & { isGlobal?: boolean } = {}): DynamicModule {
    return super.forRoot(options);
  }
}
