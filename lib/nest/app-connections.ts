import { Global, Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { logger } from '../client/engine.js';
import type { RedissonClient } from '../client/redisson-client.js';
import { printable, quote } from '../core/base/text.js';
import { ConfigError } from '../core/contract/errors.js';
import { PlacedModule } from './hook-order.js';
import type { Connection } from './process-state.js';

export const APP_CONNECTIONS = Symbol.for('nestjs-redisson:app-connections');

/** The connections of one Nest app. */
export class AppConnections {
  readonly [APP_CONNECTIONS] = true;
  // Really private, since Nest puts this object on users' providers, which they may log.
  readonly #names = new Set<string>();
  readonly #clients = new Map<RedissonClient, Connection>();
  readonly #defaultKeyspaces = new Set<string>();

  /** False for a test's automatic mock, and true for an instance from another copy of the package. */
  static is(value: unknown): value is AppConnections {
    return (value as Partial<AppConnections> | undefined)?.[APP_CONNECTIONS] === true;
  }

  get all(): Connection[] {
    return [...this.#clients.values()];
  }

  /** Called before connecting, so that a mistake opens no socket. */
  reserve(name: string): void {
    if (this.#names.has(name)) {
      throw new ConfigError(
        `Two Redisson modules are named ${quote(name)}. Rename one, or call forRoot() once and import its module in both places.`,
      );
    }
    this.#names.add(name);
  }

  add(connection: Connection): void {
    this.#clients.set(connection.client, connection);
  }

  /** Of several unnamed global modules, Nest injects whichever comes first among the imports. */
  noteGlobalDefault({ engine }: RedissonClient): void {
    const keyspaces = this.#defaultKeyspaces;
    if (keyspaces.has(engine.coordinator.keyspace)) return;
    keyspaces.add(engine.coordinator.keyspace);
    if (keyspaces.size !== 2) return;
    logger.warn(
      `Two unnamed global Redisson modules differ in server, database or key prefix (${printable([...keyspaces].join(' and '))}), so the order of imports decides where locks are taken. Give one a name: forRoot({ name }).`,
    );
  }
}

/** Kept on Nest's own object for the app, so that modules from two copies of the package find the same one. */
function connectionsOf(modules: ModulesContainer & { [APP_CONNECTIONS]?: AppConnections }): AppConnections {
  return (modules[APP_CONNECTIONS] ??= new AppConnections());
}

/** Imported by every Redisson module. Nest makes one for the app, and it closes the app's clients. */
@Global()
@Module({
  providers: [{ provide: APP_CONNECTIONS, useFactory: connectionsOf, inject: [ModulesContainer] }],
  exports: [APP_CONNECTIONS],
})
export class RedissonCoreModule extends PlacedModule implements OnApplicationShutdown {
  constructor(
    @Inject(APP_CONNECTIONS) private readonly connections: AppConnections,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    // Other providers may take locks in their own `onApplicationShutdown`.
    super(modules, 'closes last');
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.all(this.connections.all.map(({ client }) => client.shutdown()));
  }
}
