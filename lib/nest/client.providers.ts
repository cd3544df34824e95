import type { BeforeApplicationShutdown, DynamicModule, InjectionToken, Provider } from '@nestjs/common';
import * as v from 'valibot';
import { RedissonClient } from '../client/redisson-client.js';
import { check, flag } from '../config/check.js';
import { APP_CONNECTIONS, type AppConnections, RedissonCoreModule } from './app-connections.js';
import { registerConnection } from './client-lookup.js';
import { GuardTicksModule, StartElectionsModule, StopElectionsModule } from './elections.module.js';
import { LockService } from './lock.service.js';
import { processState } from './process-state.js';
import { getLockServiceToken, getRedissonClientToken } from './tokens.js';

const LIFECYCLE = Symbol('RedissonLifecycle');

interface ClientSource<Input> {
  readonly name: string | undefined;
  readonly input: InjectionToken;
  /** The module's `elections` option, unchecked. */
  elections(this: void, input: Input): unknown;
  create(this: void, input: Input): RedissonClient | Promise<RedissonClient>;
}

/** Adds a client and its service to `module`, under the tokens for their name. */
export function withClient<Input>(module: DynamicModule, source: ClientSource<Input>): DynamicModule {
  const { name, input, create } = source;
  const electionsFor = (value: Input) => check(v.optional(flag), source.elections(value), 'elections');
  const clientToken = getRedissonClientToken(name);
  const serviceToken = getLockServiceToken(name);
  processState.declared.add(name);

  const start = async (app: AppConnections, value: Input) => {
    const elections = electionsFor(value);
    if (name !== undefined) app.reserve(name);
    const client = await create(value);
    if (name === undefined && module.global) app.noteGlobalDefault(client);
    app.add({ name, client, elections });
    registerConnection({ name, client });
    return client;
  };

  // A test may have overridden the client, with a mock or with a real one.
  const lifecycleOf = (app: AppConnections, client: unknown, value: Input): Partial<BeforeApplicationShutdown> => {
    if (!RedissonClient.is(client)) return {};
    app.add({ name, client, elections: electionsFor(value) });
    return { beforeApplicationShutdown: () => client.engine.coordinator.drain() };
  };

  const providers: Provider[] = [
    { provide: clientToken, useFactory: start, inject: [APP_CONNECTIONS, input] },
    { provide: serviceToken, useFactory: (client: RedissonClient) => new LockService(client), inject: [clientToken] },
    { provide: LIFECYCLE, useFactory: lifecycleOf, inject: [APP_CONNECTIONS, clientToken, input] },
  ];
  return {
    ...module,
    // Out of order on purpose, so that `PlacedModule` notices if Nest stops sorting them.
    imports: [
      ...(module.imports ?? []),
      StartElectionsModule,
      RedissonCoreModule,
      StopElectionsModule,
      GuardTicksModule,
    ],
    providers: [...(module.providers ?? []), ...providers],
    exports: [...(module.exports ?? []), clientToken, serviceToken],
  };
}
