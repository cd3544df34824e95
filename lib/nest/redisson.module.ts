import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type ConfigurableModuleCls,
  type DynamicModule,
  Module,
} from '@nestjs/common';
import { createClient } from '../client/redisson.js';
import type { RedissonOptions } from '../config/options.js';
import { ConfigError } from '../core/contract/errors.js';
import { withClient } from './client.providers.js';

/** How a module appears in the app, as opposed to how it connects. */
export interface ModuleExtras {
  /**
   * Whether every module can inject its client and service without importing it.
   * @default true
   */
  isGlobal?: boolean;
  /**
   * For an app with several connections. A named module is reached only by its name: `@InjectLockService(name)`,
   * `@InjectRedissonClient(name)`, or a decorator's `connection`.
   */
  name?: string;
  /**
   * Whether `@WhileLeader` methods campaign through this module. Turn it off in commands and web-only instances, where
   * their scheduled ticks are then skipped. `elect()` is not affected.
   * @default true
   */
  elections?: boolean;
}

/** What a factory gives. Whether to campaign often depends on the environment, so it can say that too. */
type FactoryOptions = RedissonOptions & Pick<ModuleExtras, 'elections'>;

/** What `RedissonModule.forRoot` takes. */
export interface RedissonModuleOptions extends RedissonOptions, ModuleExtras {}

/** What `RedissonModule.forRootAsync` takes: `useFactory` with `inject`, or `useClass` or `useExisting`. */
export interface RedissonModuleAsyncOptions
  extends ConfigurableModuleAsyncOptions<FactoryOptions, 'createRedissonOptions'>, ModuleExtras {}

/** A class for `forRootAsync`'s `useClass` or `useExisting`. */
export interface RedissonOptionsFactory {
  /** Called once, when the app starts. */
  createRedissonOptions(): RedissonOptions | Promise<RedissonOptions>;
}

const OPTIONS = Symbol('RedissonOptions');

// Spelt out, because the inferred type is declared in a syntax that TypeScript 5.1 cannot read.
const Configurable: ConfigurableModuleCls<RedissonOptions, 'forRoot', 'createRedissonOptions', ModuleExtras> =
  new ConfigurableModuleBuilder<RedissonOptions>({ optionsInjectionToken: OPTIONS })
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createRedissonOptions')
    .setExtras<ModuleExtras>(
      { isGlobal: true, name: undefined, elections: undefined },
      (module, { isGlobal, name, elections }) =>
        withClient(
          { ...module, global: isGlobal !== false },
          {
            name,
            input: OPTIONS,
            elections: (options?: FactoryOptions) => elections ?? options?.elections,
            create: (options) => connect(options, name),
          },
        ),
    )
    .build().ConfigurableModuleClass;

function connect(options: RedissonModuleOptions | undefined, name: string | undefined) {
  if (options?.name !== undefined)
    throw new ConfigError('name goes beside useFactory in forRootAsync(), not in the options that it gives.');
  // When another provider fails to start, Nest calls no hook that could close the connections.
  return createClient(withoutElections(options), { connection: name, unref: true });
}

function withoutElections(options: FactoryOptions | undefined): RedissonOptions | undefined {
  if (!Object.hasOwn(options ?? {}, 'elections')) return options;
  const copy = { ...options };
  delete copy.elections;
  return copy;
}

/** Provides `RedissonClient` and `LockService`, globally unless `isGlobal` is false, and closes them with the app. */
@Module({})
export class RedissonModule extends Configurable {
  /**
   * Connects when the app starts. Start-up fails with a `ConfigError` for a bad option, and unless
   * `lazyInitialization` is on, with a `RedisUnavailableError` if Redis is not usable.
   *
   * @example
   * RedissonModule.forRoot({ address: 'redis://127.0.0.1:6379' });
   */
  static override forRoot(options: RedissonModuleOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /**
   * As `forRoot`, with options that other providers give.
   *
   * @example
   * RedissonModule.forRootAsync({
   *   inject: [ConfigService],
   *   useFactory: (config: ConfigService) => ({ address: config.getOrThrow('REDIS_URL') }),
   * });
   */
  static override forRootAsync(options: RedissonModuleAsyncOptions): DynamicModule {
    return super.forRootAsync(options);
  }
}
