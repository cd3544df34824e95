import {
  type BeforeApplicationShutdown,
  Inject,
  Injectable,
  type InjectionToken,
  type OnApplicationShutdown,
  type Provider,
} from '@nestjs/common';
import { RedissonClient } from '../client/redisson-client.js';
import { registerApp } from './client-lookup.js';
import { LockService } from './lock.service.js';

@Injectable()
class ClientLifecycle implements BeforeApplicationShutdown, OnApplicationShutdown {
  /** Absent when a test has put a mock in the client's place. */
  private readonly client: RedissonClient | undefined;

  constructor(@Inject(RedissonClient) client: unknown) {
    this.client = client instanceof RedissonClient ? client : undefined;
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.client?.engine.coordinator.drain();
  }

  async onApplicationShutdown(): Promise<void> {
    await this.client?.shutdown();
  }
}

export const EXPORTED = [RedissonClient, LockService];

export function clientProviders<Input>(
  create: (input: Input) => RedissonClient | Promise<RedissonClient>,
  input: InjectionToken,
): Provider[] {
  const useFactory = async (value: Input) => registerApp(await create(value));
  return [{ provide: RedissonClient, useFactory, inject: [input] }, LockService, ClientLifecycle];
}
