import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, DefaultValuePipe, Get, ParseIntPipe, Query } from '@nestjs/common';
import { LockService, RedissonClient } from 'nestjs-redisson';

/** Locks by hand. `work` and `lease` are milliseconds. */
@Controller('hello')
export class HelloController {
  constructor(
    private readonly redisson: RedissonClient,
    private readonly locks: LockService,
  ) {}

  /** With no lease the watchdog keeps the lock. Work that outlasts a lease makes `unlock()` throw. */
  @Get()
  async hello(
    @Query('work', new DefaultValuePipe(3000), ParseIntPipe) work: number,
    @Query('lease', new DefaultValuePipe(-1), ParseIntPipe) leaseTime: number,
  ): Promise<string> {
    const lock = this.redisson.getLock('mylock');
    await lock.lock({ leaseTime });
    try {
      await sleep(work);
      return `Hello from ${process.pid}`;
    } finally {
      await lock.unlock();
    }
  }

  @Get('try')
  async tryHello(@Query('work', new DefaultValuePipe(3000), ParseIntPipe) work: number): Promise<{ won: boolean }> {
    await using handle = await this.locks.tryLock('mylock', { waitTime: 0, leaseTime: -1 });
    if (handle) await sleep(work, undefined, { signal: handle.signal });
    return { won: handle !== null };
  }

  @Get('ttl')
  async ttl(): Promise<{ ttl: number }> {
    return { ttl: await this.redisson.getLock('mylock').remainTimeToLive() };
  }
}
