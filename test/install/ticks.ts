// What rests on the internals of Nest and its scheduler, for the older versions of both.
import 'reflect-metadata';
import { strict as assert } from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Interval, ScheduleModule, Timeout } from '@nestjs/schedule';
import { type LockHandle, RedissonModule, WhileLeader } from 'nestjs-redisson';

@Injectable()
class Jobs {
  readonly ticks: string[] = [];
  heartbeats = 0;

  @Interval(1)
  @WhileLeader('jobs')
  often({ name }: LockHandle) {
    this.ticks.push(`often ${name}`);
  }

  @WhileLeader('jobs')
  @Timeout(0)
  once({ name }: LockHandle) {
    this.ticks.push(`once ${name}`);
  }

  @Interval(1)
  everywhere() {
    this.heartbeats++;
  }
}

async function main() {
  const complaints: unknown[] = [];
  const complain = (message: unknown) => complaints.push(message);
  const start = async (isReady: (jobs: Jobs) => boolean) => {
    @Module({
      imports: [ScheduleModule.forRoot(), RedissonModule.forRoot({ address: process.env.REDIS_URL })],
      providers: [Jobs],
    })
    class AppModule {}
    const logger = { log() {}, warn: complain, error: complain };
    const app = await NestFactory.createApplicationContext(AppModule, { logger, abortOnError: false });
    const signal = AbortSignal.timeout(30_000);
    while (!isReady(app.get(Jobs))) await sleep(5, undefined, { signal });
    return app;
  };
  const leader = await start(({ ticks }) => ticks.includes('often jobs') && ticks.includes('once jobs'));
  const follower = await start(({ heartbeats }) => heartbeats > 20);
  assert.deepEqual(follower.get(Jobs).ticks, []);
  await follower.close();
  await leader.close();
  // Among them would be the warning that the hooks are out of order.
  assert.deepEqual(complaints, []);
}

void main();
