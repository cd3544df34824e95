import { Inject, Injectable, Optional } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import { RedissonClient } from '../client/redisson-client.js';
import { messageOf } from '../core/base/text.js';
import { APP_CONNECTIONS, AppConnections } from '../nest/app-connections.js';
import { pickClient } from '../nest/client-lookup.js';

/** List it among the providers of a module that imports `TerminusModule`. */
@Injectable()
export class RedissonHealthIndicator {
  @Optional()
  @Inject(APP_CONNECTIONS)
  private readonly app: unknown;

  /** Nest makes it. `client` is absent in an app whose Redisson modules are all named. */
  constructor(
    @Optional() @Inject(RedissonClient) private readonly client: RedissonClient,
    @Inject(HealthIndicatorService) private readonly indicators: HealthIndicatorService,
  ) {}

  /**
   * Up if every master takes a script's write on the connection that renews locks. `connection` is the `name` of the
   * module to check, by default the unnamed one.
   *
   * @example
   * this.health.check([() => this.redisson.isHealthy('locks', { connection: 'legacy' })]);
   *
   * @throws `ConfigError` if the app has no such connection.
   */
  async isHealthy(key = 'redisson', { connection }: { connection?: string } = {}): Promise<HealthIndicatorResult> {
    const indicator = this.indicators.check(key);
    const { engine } = this.clientOf(connection);
    if (engine.isClosed) return indicator.down({ message: 'The client has shut down.' });
    return engine.store.ping().then(
      () => indicator.up(),
      (error: unknown) => indicator.down({ message: messageOf(error) }),
    );
  }

  private clientOf(connection: string | undefined): RedissonClient {
    if (connection === undefined && this.client) return this.client;
    return pickClient(AppConnections.is(this.app) ? this.app.all : [], connection, 'RedissonHealthIndicator');
  }
}
