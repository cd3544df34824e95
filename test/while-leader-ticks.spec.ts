// @WhileLeader beside the real scheduler, in apps that share a real Redis.
import { AsyncLocalStorage } from 'node:async_hooks';
import { Controller, Get, Module, Param } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { EventPattern } from '@nestjs/microservices';
import { Cron, Interval, ScheduleModule, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { sharedLog } from '../lib/client/engine.js';
import { currentLock, LockService, RedissonModule, WhileLeader, WithLock } from '../lib/index.js';
import { startApp } from './support/apps.js';
import { startSingle } from './support/deployments.mjs';
import { abortOf, failureOf, gate, until } from './support/wait.mjs';
import { recorder, scenariosOn, warnings } from './support/world.js';

const it = scenariosOn(startSingle);
const YEARLY = () => Cron('0 0 1 1 *', { name: 'job', waitForCompletion: true });

const start = (world, providers, options = {}) =>
  startApp(world, { imports: [ScheduleModule.forRoot()], providers }, options);
const fire = (app) => app.get(SchedulerRegistry).getCronJob('job').fireOnTick();
const untilLeading = (app, count = 1) => until(() => app.get(LockService).snapshot().holds.length === count);

/** A provider whose one method has these decorators, as if written in this order. */
function jobWith(decorators, body = (_handle): unknown => undefined) {
  class Job {
    runs = [];
    async run(handle = undefined) {
      this.runs.push(handle);
      return await body(handle);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Job.prototype, 'run');
  Object.defineProperty(Job.prototype, 'run', Reflect.decorate(decorators, Job.prototype, 'run', descriptor));
  return Job;
}

describe.each(['above', 'below'])('@WhileLeader %s', (order) => {
  const beside = (ours, other) => (order === 'above' ? [ours, other] : [other, ours]);

  it('@Cron: a tick runs on the leader alone, in its term and in no request, and moves with it', async (world) => {
    const request = new AsyncLocalStorage();
    const seen = [];
    const look = (handle) => seen.push([currentLock() === handle, request.getStore()]);
    const Job = jobWith(beside(WhileLeader(world.name), YEARLY()), look);
    const first = await start(world, [Job]);
    await untilLeading(first);
    const second = await start(world, [Job]);
    const runs = [first, second].map((app) => app.get(Job).runs);
    expect(runs).toEqual([[], []]);

    for (const app of [first, second, first]) await request.run('request', () => fire(app));
    expect(runs.map(({ length }) => length)).toEqual([2, 0]);
    const job = first.get(Job);
    await first.close();
    await untilLeading(second);
    await Promise.all([job.run(), fire(second)]);
    expect(runs.map(({ length }) => length)).toEqual([2, 1]);
    expect(runs[1][0].token).toBeGreaterThan(runs[0][0].token);
    expect(seen).toEqual(Array(3).fill([true, undefined]));
  });

  it('@Interval: a follower skips the ticks that come while it is still starting', async (world) => {
    await (await world.service()).lock(world.name);
    const Job = jobWith(beside(WhileLeader(world.name), Interval(1)));
    const Witness = jobWith([Interval(1)]);
    const slowStart = (witness) => ({ onApplicationBootstrap: () => until(() => witness.runs.length > 3) });
    const app = await start(world, [Job, Witness, { provide: 'slow', useFactory: slowStart, inject: [Witness] }]);
    expect(app.get(Job).runs).toEqual([]);
  });

  it('@Timeout: a tick that comes before the first election runs on its winner, and never later', async (world) => {
    const Job = jobWith(beside(WhileLeader(world.name), Timeout(0)));
    const first = await start(world, [Job]);
    await until(() => first.get(Job).runs.length === 1);
    const second = await start(world, [Job]);
    // It too waits for the campaign's first answer.
    await second.get(Job).run();
    await first.close();
    await untilLeading(second);
    expect(second.get(Job).runs).toEqual([]);
  });

  it.serial('a route, an event or a message: one warning each, and the calls get through', async (world) => {
    await (await world.service()).lock(world.name);
    const both = (other) => (target, key, descriptor) =>
      Reflect.decorate(beside(WhileLeader(world.name), other), target, key, descriptor);
    const heard = [];
    @Controller()
    class Handlers {
      @WhileLeader(`${world.name}-too`)
      @both(Get(':id'))
      route(@Param('id') id) {
        return id;
      }

      @both(EventPattern('sold'))
      message() {}

      @both(OnEvent('sold'))
      @YEARLY()
      event(payload) {
        heard.push(payload);
      }
    }
    const app = await startApp(world, { imports: [EventEmitterModule.forRoot()], controllers: [Handlers] });
    await app.listen(0, '127.0.0.1');
    expect(await (await fetch(`${await app.getUrl()}/7`)).text()).toBe('7');
    app.get(EventEmitter2).emit('sold', 'apple');
    expect(heard).toEqual(['apple']);
    expect(
      warnings
        .splice(0)
        .map((line) => /^(\S+) also serves.*does not guard/.exec(line)?.[1])
        .filter(Boolean),
    ).toEqual(['route', 'message', 'event'].map((key) => `Handlers.${key}`));
  });
});

describe('a scheduled @WhileLeader method', () => {
  it("leaves a tick's error to the scheduler, and keeps the term", async (world) => {
    const Job = jobWith([YEARLY(), WhileLeader(world.name)], () => Promise.reject(new Error(`${world.name} broke`)));
    const app = await start(world, [Job]);
    await untilLeading(app);
    await fire(app);
    expect(world.errors()).toEqual([expect.stringMatching(/^Error: \w+ broke\n.*Scheduler$/s)]);
    expect(app.get(Job).runs[0].signal.aborted).toBe(false);
  });

  it('keeps the lock until a running tick has settled, and begins no other', async (world) => {
    const finish = gate();
    const Job = jobWith([YEARLY(), WhileLeader(world.name)], () => finish.opened);
    const app = await start(world, [Job], { shutdownTimeout: 60_000 });
    const job = app.get(Job);
    await untilLeading(app);
    void fire(app);
    const closing = app.close();
    await abortOf(job.runs[0].signal);
    await job.run();
    expect(await (await world.service()).isLocked(world.name)).toBe(true);
    finish.open();
    await closing;
    expect([job.runs.length, await world.redis.exists(world.name)]).toEqual([1, 0]);
  });

  it('runs once for each of its names that this process leads, through other decorators', async (world) => {
    const [a, b, c] = ['a', 'b', 'c'].map((suffix) => `${world.name}-${suffix}`);
    await (await world.service()).lock(c);
    const decorators = [YEARLY(), WhileLeader(a), WithLock(world.name), WhileLeader(b), WhileLeader(c)];
    const Job = jobWith(decorators, ({ name }) => Promise.reject(new Error(name)));
    const app = await start(world, [Job]);
    await untilLeading(app, 2);
    const { errors } = await failureOf(app.get(Job).run());
    expect(errors.map(({ message }) => message).sort()).toEqual([a, b]);
  });

  it('runs when it is called with no running app', async (world) => {
    const Job = jobWith([YEARLY(), WhileLeader(world.name)], (handle) => handle);
    const imports = [ScheduleModule.forRoot(), RedissonModule.forRoot(await world.deployment.options())];
    const unstarted = await Test.createTestingModule({ imports, providers: [Job] })
      .setLogger(recorder)
      .compile();
    world.cleanups.push(() => unstarted.close());
    expect([await new Job().run('mine'), await unstarted.get(Job).run('mine')]).toEqual(['mine', 'mine']);
  });

  it('is skipped in an app with no Redisson module, once that has started', async (world) => {
    const Job = jobWith([YEARLY(), WhileLeader(world.name)]);
    const app = await Test.createTestingModule({ imports: [ScheduleModule.forRoot()], providers: [Job] })
      .setLogger(recorder)
      .compile();
    world.cleanups.push(() => app.close());
    await app.get(Job).run('mine');
    await fire(await app.init());
    expect(app.get(Job).runs).toEqual(['mine']);
  });

  it('is guarded outside every decorator, so a follower takes no lock and a tick keeps their context', async (world) => {
    const transaction = new AsyncLocalStorage();
    let begun = 0;
    const Transactional = (_target, _key, descriptor) => {
      const method = descriptor.value;
      descriptor.value = function (...args) {
        return transaction.run(++begun, () => method.apply(this, args));
      };
    };
    const inner = `${world.name}-inner`;
    const seen = [];
    const decorators = [YEARLY(), Transactional, WithLock(inner), WhileLeader(world.name)];
    const Job = jobWith(decorators, () => seen.push([transaction.getStore(), currentLock().name]));
    const leader = await start(world, [Job]);
    await untilLeading(leader);
    await fire(await start(world, [Job]));
    await fire(leader);
    expect(seen).toEqual([[1, inner]]);
  });

  const providers = {
    'an override that has the schedule alone': (Job) => {
      class Derived extends Job {
        @YEARLY()
        async run(handle) {
          return await super.run(handle);
        }
      }
      return { useClass: Derived };
    },
    'an object from a factory': (Job) => ({ useFactory: () => new Job() }),
    'a proxy': (Job) => ({ useValue: new Proxy(new Job(), {}) }),
  };
  for (const [kind, providerOf] of Object.entries(providers)) {
    it(`is guarded on ${kind}`, async (world) => {
      const Job = jobWith([YEARLY(), WhileLeader(world.name)]);
      const leader = await start(world, [{ provide: Job, ...providerOf(Job) }]);
      await untilLeading(leader);
      const apps = [leader, await start(world, [{ provide: Job, ...providerOf(Job) }])];
      for (const app of apps) await fire(app);
      expect(apps.map((app) => app.get(Job).runs.length)).toEqual([1, 0]);
    });
  }

  it.serial('draws a warning if this app may lead but does not run its schedule', async (world) => {
    const warningsOf = async (imports, schedule, options = {}) => {
      const providers = [jobWith([schedule, WhileLeader(world.name)]), jobWith([Interval(60_000)])];
      await startApp(world, { imports, providers }, options);
      return warnings.splice(0).filter((line) => line.includes('its schedule is off')).length;
    };
    sharedLog.flush();
    warnings.length = 0;
    expect(await warningsOf([], YEARLY())).toBe(1);
    expect(await warningsOf([ScheduleModule.forRoot({ cronJobs: false })], YEARLY())).toBe(1);
    expect(await warningsOf([ScheduleModule.forRoot()], Cron('0 0 1 1 *', { disabled: true }))).toBe(1);
    expect(await warningsOf([], YEARLY(), { elections: false })).toBe(0);
    for (const schedule of [YEARLY(), Interval(60_000), Timeout(0)])
      expect(await warningsOf([ScheduleModule.forRoot()], schedule)).toBe(0);
  });
});

describe('elections: false', () => {
  const ways = {
    forRoot: (options) => RedissonModule.forRoot({ ...options, elections: false }),
    'beside a factory': (options) => RedissonModule.forRootAsync({ elections: false, useFactory: () => options }),
    'from a factory': (options) =>
      RedissonModule.forRootAsync({ useFactory: () => ({ ...options, elections: false }) }),
  };

  for (const [way, moduleOf] of Object.entries(ways)) {
    it(`keeps decorators out, and lets elect() and other connections in: ${way}`, async (world) => {
      const options = await world.deployment.options();
      const Relay = jobWith([WhileLeader(world.name)]);
      const Job = jobWith([Timeout(0), WhileLeader(world.name)]);
      const Other = jobWith([WhileLeader(`${world.name}-other`, { connection: 'other' })]);
      @Module({ providers: [Relay, Job, Other] })
      class Work {}
      const other = RedissonModule.forRoot({ ...options, name: 'other' });
      const imports = [ScheduleModule.forRoot(), moduleOf(options), other, Work];
      const app = await (await Test.createTestingModule({ imports }).setLogger(recorder).compile()).init();
      world.cleanups.push(() => app.close());
      const election = app.get(LockService).elect(world.name, () => undefined);
      await until(() => election.isLeader && app.get(Other).runs.length === 1);
      await app.get(Job).run();
      expect([app.get(Relay).runs, app.get(Job).runs]).toEqual([[], []]);
    });
  }

  it('must be a boolean', async (world) => {
    await expect(start(world, [], { elections: 'false' })).rejects.toThrow(/elections must be true or false/);
  });
});
