import { Controller, Get, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { LazyModuleLoader, ModulesContainer } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { ConfigError, type LockHandle, LockService, onLockEvent, WhileLeader } from '../lib/index.js';
import { RedissonTestingModule, TestLocks } from '../lib/testing/index.js';
import { abortOf, gate, nextTurn, until } from './support/wait.mjs';
import { errors, recorder, warnings } from './support/world.js';

async function start(providers, options = {}, imports = []) {
  const metadata = { imports: [RedissonTestingModule.forRoot(options), ...imports], providers };
  return (await Test.createTestingModule(metadata).setLogger(recorder).compile()).init();
}

class Recording {
  terms: LockHandle[] = [];

  @WhileLeader('relay')
  relay(handle: LockHandle): unknown {
    return this.terms.push(handle);
  }
}

describe('@WhileLeader', () => {
  it('starts after every bootstrap hook, and has finished before anything is destroyed', async () => {
    const steps = [];
    @Injectable()
    class Database {
      onModuleDestroy = () => steps.push('database closed');
    }
    @Injectable()
    class Relay {
      onApplicationBootstrap = () => nextTurn().then(() => steps.push('ready'));
      onModuleDestroy = () => steps.push('relay destroyed');

      @WhileLeader('relay')
      async relay({ signal }: LockHandle) {
        steps.push('leading');
        await abortOf(signal).then(nextTurn);
        steps.push('finished');
      }
    }
    @Module({ providers: [Relay] })
    class Outbox {}
    const app = await start([Database], { shutdownTimeout: 60_000 }, [Outbox]);
    await until(() => steps.includes('leading'));
    await app.close();
    expect(steps).toEqual(['ready', 'leading', 'finished', 'database closed', 'relay destroyed']);
  });

  it('campaigns once for an inherited method, and publishes each term', async () => {
    @Injectable()
    class Relay extends Recording {}
    const events = [];
    const stops = (['elected', 'deposed'] as const).map((type) =>
      onLockEvent(type, (event) => events.push({ type, ...event })),
    );
    const app = await start([Relay, { provide: 'alias', useExisting: Relay }]);
    const { terms } = app.get(Relay);
    await until(() => terms.length === 1);
    app.get(TestLocks).lose('relay');
    await until(() => terms.length === 2);
    await app.close();
    stops.forEach((stop) => stop());
    expect(events).toMatchObject([
      { type: 'elected', name: 'relay', kind: 'fenced', label: 'Recording.relay', token: terms[0].token },
      { type: 'deposed', reason: 'lost', error: { code: 'LOCK_LOST' } },
      { type: 'elected', token: terms[1].token },
      { type: 'deposed', reason: 'stopped' },
    ]);
  });

  it('ends the term whatever the body throws', async () => {
    class Odd extends Recording {
      override relay(handle: LockHandle) {
        super.relay(handle);
        throw Object.create(null);
      }
    }
    const app = await start([Odd]);
    await until(() => app.get(Odd).terms[0]?.signal.aborted);
    await app.close();
  });

  it('gives up on a body that ignores its signal after shutdownTimeout', async () => {
    @Injectable()
    class Deaf extends Recording {
      override relay(handle: LockHandle) {
        return new Promise(() => super.relay(handle));
      }
    }
    const app = await start([Deaf], { shutdownTimeout: 50 });
    const [handle] = await until(() => app.get(Deaf).terms.length > 0 && app.get(Deaf).terms);
    await app.close();
    expect(() => handle.assertHeld()).toThrow(/shut down while it was held/);
  });

  it.each([Scope.REQUEST, Scope.TRANSIENT])('refuses a provider of scope %s', async (scope) => {
    await expect(start([{ provide: 'relay', useClass: Recording, scope }])).rejects.toThrow(/needs a singleton/);
  });

  it('refuses to be loaded lazily, but lets a lazy module use a provider that campaigns', async () => {
    @Module({ providers: [Recording], exports: [Recording] })
    class Eager {}
    @Module({ imports: [Eager], providers: [{ provide: 'user', useFactory: (relay) => relay, inject: [Recording] }] })
    class Borrowing {}
    @Module({ providers: [Recording] })
    class Lazy {}
    const app = await start([], {}, [Eager]);
    const loader = app.get(LazyModuleLoader);
    expect((await loader.load(() => Borrowing)).get('user')).toBe(app.get(Recording));
    await expect(loader.load(() => Lazy)).rejects.toThrow(
      /Recording.relay has @WhileLeader, which starts with the app/,
    );
    await app.close();
  });

  it('warns in an app with no Redisson module, and only there', async () => {
    class Forgotten {
      @WhileLeader('relay')
      relay() {}
    }
    const warned = () => warnings.filter((line) => line.includes('Forgotten.relay'));
    await (await start([Forgotten])).close();
    expect(warned()).toEqual([]);
    await Test.createTestingModule({ providers: [Forgotten] })
      .setLogger(recorder)
      .compile();
    expect(warned()).toEqual([expect.stringContaining('no Redisson module')]);
  });

  it('warns if the Redisson module is loaded lazily', async () => {
    class Late {
      @WhileLeader('relay')
      relay() {}
    }
    @Module({ imports: [RedissonTestingModule.forRoot()], providers: [Late] })
    class Lazy {}
    const app = await (await Test.createTestingModule({}).setLogger(recorder).compile()).init();
    await app.get(LazyModuleLoader).load(() => Lazy);
    expect(warnings).toContainEqual(expect.stringMatching(/^Late.relay has @WhileLeader.*loaded lazily/));
  });

  it('warns once of a class that is no provider, but not of a base class', async () => {
    class Loose {
      @WhileLeader('relay')
      relay() {}
    }
    class Guard {
      canActivate = () => true;
      @WhileLeader('relay')
      relay() {}
    }
    class Base {
      @WhileLeader('base')
      relay() {}
    }
    @Controller()
    @UseGuards(Guard)
    class Derived extends Base {
      readonly loose = new Loose();
      @Get()
      index() {}
    }
    @Module({ controllers: [Derived] })
    class Web {}
    warnings.length = 0;
    for (let i = 0; i < 2; i++) await (await start([], {}, [Web])).close();
    expect(warnings.map((line) => /^(\S+).*not a provider/.exec(line)?.[1])).toEqual(['Loose.relay', 'Guard.relay']);
  });

  it('says nothing of what is not to campaign anyway', async () => {
    class Idle {
      @WhileLeader('relay')
      relay() {}
    }
    @Module({ providers: [Idle] })
    class Lazy {}
    warnings.length = 0;
    const app = await start([], { elections: false });
    await app.get(LazyModuleLoader).load(() => Lazy);
    await app.close();
    expect(warnings).toEqual([]);
  });

  it('begins no term once the app has begun to close, by decorator or by hand', async () => {
    const [booting, booted] = [gate(), gate()];
    const byHand = [];
    @Injectable()
    class Database {
      constructor(private readonly locks: LockService) {}
      onApplicationBootstrap = () => (booting.open(), booted.opened);
      async onModuleDestroy() {
        booted.open();
        await starting;
        this.locks.elect('feed', (handle) => byHand.push(handle));
        for (const name of ['feed', 'relay']) await this.locks.withLock(name, nextTurn, { waitTime: 5000 });
      }
    }
    const metadata = { imports: [RedissonTestingModule.forRoot()], providers: [Database, Recording] };
    const app = (await Test.createTestingModule(metadata).setLogger(recorder).compile()).createNestApplication();
    const { terms } = app.get(Recording);
    const starting = app.init();
    await booting.opened;
    await app.close();
    expect([terms, byHand]).toEqual([[], []]);
  });

  it.each([
    ['ignores the distances', (module) => Object.defineProperty(module, 'distance', { value: 1 })],
    ['has a module beyond ours', (module) => module.name === 'RootTestModule' && (module.distance = -2)],
    ['is as expected', undefined],
  ])('checks the order of hooks, in a Nest that %s', async (_, disturb) => {
    const module = await Test.createTestingModule({ imports: [RedissonTestingModule.forRoot()] })
      .setLogger(recorder)
      .compile();
    if (disturb) module.get(ModulesContainer).forEach(disturb);
    warnings.length = 0;
    await (await module.init()).close();
    expect(warnings).toEqual(disturb ? [expect.stringContaining('not calling the lifecycle hooks in the order')] : []);
  });

  it('refuses an unknown connection, a static method and bad options', async () => {
    @Injectable()
    class Astray {
      @WhileLeader('relay', { connection: 'nowhere' })
      relay() {}
    }
    await expect(start([Astray])).rejects.toThrow(/Astray.relay needs the connection "nowhere"/);
    expect(() => WhileLeader('relay')(Astray, 'relay', { value: () => undefined })).toThrow(/is static/);
    expect(() => WhileLeader('relay', { waitTime: 1 } as never)).toThrow(ConfigError);
  });
});

describe('methods with one name', () => {
  function pair(first: (handle: LockHandle) => unknown, second: (handle: LockHandle) => unknown) {
    const handles: LockHandle[] = [];
    class Relay {
      @WhileLeader('leader', { watchdogTimeout: 1000 })
      @WhileLeader('leader', { watchdogTimeout: 2000 })
      relay(handle: LockHandle) {
        return (handles.push(handle), first(handle));
      }
    }
    class Janitor {
      @WhileLeader('leader')
      sweep(handle: LockHandle) {
        return (handles.push(handle), second(handle));
      }
    }
    return { handles, providers: [Relay, Janitor] };
  }

  it('share a term, with the longest lease', async () => {
    const { handles, providers } = pair(nextTurn, nextTurn);
    const app = await start(providers);
    await until(() => handles.length > 1);
    expect(handles).toHaveLength(2);
    expect(handles[0]).toBe(handles[1]);
    expect(await app.get(TestLocks).client.getLock('leader').remainTimeToLive()).toBeGreaterThan(2000);
    expect(app.get(LockService).snapshot().holds).toMatchObject([{ label: 'Relay.relay, Janitor.sweep' }]);
    await app.close();
  });

  it.each([
    ['throws', () => Promise.reject(new Error('No disk')), [expect.stringMatching(/in "Janitor.sweep": "No disk"/)]],
    ['unlocks', (handle) => handle.unlock(), []],
  ])('all end when one %s, and keep the lock until they have settled', async (_, end, logged) => {
    const finish = gate();
    errors.length = 0;
    const { handles, providers } = pair(() => finish.opened, end);
    const app = await start(providers);
    const locks = app.get(LockService);
    await until(() => handles[0]?.signal.aborted).then(nextTurn);
    expect(await locks.isLocked('leader')).toBe(true);
    expect(errors).toEqual(logged);
    finish.open();
    await until(async () => !(await locks.isLocked('leader')));
    await app.close();
  });

  it('have settled before anything is destroyed, when one of them closes the app', async () => {
    const order = [];
    const [started, destroyed] = [gate(), gate()];
    let closing;
    const { providers } = pair(
      ({ signal }) =>
        abortOf(signal)
          .then(nextTurn)
          .then(() => order.push('finished')),
      () => started.opened.then(() => ((closing = app.close()), destroyed.opened)),
    );
    const database = { onModuleDestroy: () => (order.push('destroyed'), destroyed.open()) };
    const app = await start([...providers, { provide: 'database', useValue: database }], { shutdownTimeout: 60_000 });
    started.open();
    await destroyed.opened.then(() => closing);
    expect(order).toEqual(['finished', 'destroyed']);
  });

  it('run once for a class that two modules provide, and once more for a token of its own', async () => {
    @Module({ providers: [{ provide: 'alias', useExisting: Recording }, Recording] })
    class Again {}
    warnings.length = 0;
    const app = await start([Recording, { provide: 'own', useClass: Recording }], {}, [Again]);
    await until(() => app.get('own').terms.length === 1);
    expect(app.get(Recording, { each: true }).flatMap(({ terms }) => terms)).toHaveLength(1);
    expect(warnings).toEqual([expect.stringMatching(/^Recording.relay .*several modules provide/)]);
    await app.close();
  });

  it('are apart on different connections, and a method campaigns for each of its names', async () => {
    const names = [];
    class Shards {
      @WhileLeader('a')
      @WhileLeader('a', { connection: 'other' })
      @WhileLeader('b')
      serve({ name }: LockHandle) {
        names.push(name);
      }
    }
    const app = await start([Shards], {}, [RedissonTestingModule.forRoot({ name: 'other' })]);
    await until(() => names.length === 3);
    expect(names.sort()).toEqual(['a', 'a', 'b']);
    await app.close();
  });
});
