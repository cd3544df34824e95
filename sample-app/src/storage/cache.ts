import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';
import { keyPrefix, redissonConfig } from '../settings.js';

@Injectable()
export class Cache implements OnApplicationShutdown {
  private readonly redis: Redis;

  constructor() {
    const { address = '', database } = redissonConfig().singleServerConfig ?? {};
    this.redis = new Redis(address, { db: database, keyPrefix });
  }

  async get<T>(key: string): Promise<T | undefined> {
    const json = await this.redis.get(key);
    return json === null ? undefined : (JSON.parse(json) as T);
  }

  async set(key: string, value: unknown, ttl: number): Promise<void> {
    await this.redis.set(key, JSON.stringify(value), 'PX', ttl);
  }

  async delete(key: string): Promise<void> {
    await this.redis.del(key);
  }

  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}
