import { Controller, Get, Query, Res, StreamableFile } from '@nestjs/common';
import { of } from 'rxjs';
import { ConfigError, SingleFlight, WithLock, WithPermit } from '../lib/index.js';
import { useTestLocks } from '../lib/testing/index.js';
import { startApp } from './support/apps.js';
import { startSingle } from './support/deployments.mjs';
import { elapse, failureOf, gate, nextTurn, times, until } from './support/wait.mjs';
import { scenariosOn, warnings } from './support/world.js';

const LONG = { ttl: 60_000 };

describe('in memory', () => {
  let locks;
  beforeEach(() => void (locks = useTestLocks()));
  afterEach(() => locks.close());

  it('@SingleFlight runs a method once for each name, under its label', async () => {
    class Shop {
      loads = [];

      @SingleFlight((id: number) => `product-${id}`, LONG)
      async product(id: number) {
        this.loads.push(locks.service.snapshot().holds.find(({ name }) => name === `product-${id}`).label);
        return { id };
      }
    }
    const shop = new Shop();
    expect(await times(4, (i) => shop.product(i % 2))).toEqual([{ id: 0 }, { id: 1 }, { id: 0 }, { id: 1 }]);
    expect(shop.loads).toEqual(['Shop.product', 'Shop.product']);
  });

  it('@SingleFlight refuses one name for a method with parameters, and an Observable', async () => {
    const define = () => {
      class Shop {
        // @ts-expect-error A method with parameters needs a name function.
        @SingleFlight('product', LONG)
        async product(_id: number) {}
      }
      return Shop;
    };
    expect(define).toThrow(/Shop.product has parameters/);
    class Feed {
      @SingleFlight('feed', LONG)
      async items() {
        return of(1);
      }
    }
    await expect(new Feed().items()).rejects.toThrow(/Observable/);
  });

  it('@SingleFlight refuses one name for parameters that have defaults, with or without metadata', () => {
    const define = (Class, types = undefined) => {
      if (types) Reflect.defineMetadata('design:paramtypes', types, Class.prototype, 'find');
      SingleFlight('products', LONG)(
        Class.prototype,
        'find',
        Object.getOwnPropertyDescriptor(Class.prototype, 'find') as never,
      );
    };
    const withMethod = (find) => Object.assign(function Shop() {}, { prototype: { find } });
    expect(() => define(withMethod(async (_page = 1) => undefined))).toThrow(/has parameters/);
    expect(() => define(withMethod(async ({ page } = { page: 1 }) => page))).toThrow(/has parameters/);
    const wrapper = async (...args) => args;
    expect(() => define(withMethod(wrapper), [Number])).toThrow(/has parameters/);
    define(withMethod(wrapper), []);
    define(withMethod(wrapper));
    define(withMethod(async (/* none */) => String(1)));
  });

  it("@SingleFlight stores no refresh under a name that its caller's context has left", async () => {
    const request = { tenant: '' };
    class Settings {
      @SingleFlight(() => `settings-${request.tenant}`, { ttl: 1, staleFor: 60_000 })
      async get() {
        await nextTurn();
        return `settings of ${request.tenant}`;
      }
    }
    const getFor = (tenant) => ((request.tenant = tenant), new Settings().get());
    await getFor('acme');
    await elapse(5);
    await getFor('acme');
    await getFor('globex');
    expect(await getFor('acme')).toBe('settings of acme');
    expect(warnings).toContainEqual(
      expect.stringMatching(/Could not refresh "settings-acme".*changed while it was loading/),
    );
  });

  it('any decorator warns once of a name that is made from a missing value or an object', async () => {
    class Careless {
      @SingleFlight((key: unknown) => `order-${key}`, LONG)
      async place(_key: unknown) {}

      @WithLock((key: unknown) => ['stock', `order-${key}`])
      async cancel(_key: unknown) {}

      @WithPermit((key: unknown) => `order-${key}`, { permits: 1 })
      async ship(_key: unknown) {}

      @WithLock('undefined-behaviour')
      async fixed(_key: unknown) {}
    }
    const told = () => warnings.filter((line) => line.startsWith('Careless')).map((line) => line.split(',')[0]);
    const call = async (keys) => {
      for (const [i, method] of ['place', 'cancel', 'ship', 'fixed'].entries()) await new Careless()[method](keys[i]);
    };
    await call([1, 2, 3, 4]);
    expect(told()).toEqual([]);
    await times(2, () => call([undefined, undefined, {}]));
    expect(told()).toEqual([
      'Careless.place made the name "order-undefined"',
      'Careless.cancel made the name "order-undefined"',
      'Careless.ship made the name "order-[object Object]"',
    ]);
  });

  it("refuses Nest's StreamableFile, and bad options before anything runs", async () => {
    const file = () => new StreamableFile(Buffer.from('a'));
    await expect(locks.service.singleFlight('a', file, LONG)).rejects.toThrow(/JSON empties a StreamableFile/);
    await expect(locks.service.singleFlight('a', file, { ttl: -1 })).rejects.toThrow(ConfigError);
  });
});

describe('on Redis', () => {
  const scenario = scenariosOn(startSingle);

  async function behindProxy(world, options = {}) {
    const proxy = world.proxy();
    const locks = await world.service({ proxy, ...options });
    await locks.singleFlight(world.name, () => 'old', LONG);
    return { proxy, locks, other: await world.service() };
  }

  scenario('a handler with @Res() draws a warning, and every request gets an answer', async (world) => {
    const STALE = { ttl: 1, staleFor: 60_000 };
    @Controller()
    class Hooks {
      @Get('own')
      @SingleFlight((_response: unknown) => `${world.name}-own`, LONG)
      async own(@Res() response) {
        response.json('sent');
      }

      @SingleFlight((_response: unknown) => `${world.name}-passed`, STALE)
      @Get('passed')
      async passed(@Res({ passthrough: true }) response) {
        await elapse(20);
        response.status(202);
        return ['returned'];
      }

      @Get('plain')
      @SingleFlight((_id: unknown) => `${world.name}-plain`, LONG)
      async plain(@Query('id') _id) {}
    }
    const app = await startApp(world, { controllers: [Hooks] });
    await app.listen(0, '127.0.0.1');
    const statuses = [];
    for (const path of ['own', 'own', 'passed', 'passed', 'plain', 'plain']) {
      statuses.push((await fetch(`${await app.getUrl()}/${path}`, { headers: { connection: 'close' } })).status);
      await elapse(2);
    }
    expect(statuses).toEqual([200, 500, 202, 202, 200, 200]);
    const told = warnings.filter((line) => line.includes('@Res()')).map((line) => line.split(' ')[0]);
    expect(told).toEqual(['Hooks.own', 'Hooks.passed']);
  });

  scenario('concurrent hits share one request, and every key expires', async (world) => {
    const { proxy, locks } = await behindProxy(world);
    const before = proxy.requests;
    await times(100, () => locks.singleFlight(world.name, () => 'new', LONG));
    expect(proxy.requests - before).toBe(1);
    expect(await world.redis.pttl(`redisson_flight_result:{${world.name}}`)).toBeGreaterThan(0);
  });

  scenario('a call after forget does not share a read that was sent before it', async (world) => {
    const { proxy, locks, other } = await behindProxy(world);
    const held = proxy.holdReplyTo('script');
    const early = locks.singleFlight(world.name, () => 'new', LONG);
    const deliver = await held;
    await other.forget(world.name);
    const late = locks.singleFlight(world.name, () => 'new', LONG);
    deliver();
    expect([await early, await late]).toEqual(['old', 'new']);
  });

  scenario('a load whose process is cut off is replaced within its lease', async (world) => {
    const { proxy, locks, other } = await behindProxy(world, { lockWatchdogTimeout: 300 });
    await other.forget(world.name);
    const began = gate();
    void failureOf(locks.singleFlight(world.name, () => (began.open(), gate().opened), LONG));
    await began.opened;
    proxy.refuse();
    expect(await other.singleFlight(world.name, () => 'heir', LONG)).toBe('heir');
  });

  scenario("onUnavailable: 'load' waits for a silent Redis once, and then asks no more", async (world) => {
    const { proxy, locks } = await behindProxy(world, { responseTimeout: 1000 });
    const options = { ...LONG, onUnavailable: 'load' };
    proxy.blackHole();
    expect(await locks.singleFlight(world.name, () => 'local', options)).toBe('local');
    const ask = locks.singleFlight(`${world.name}-other`, () => 'at once', options);
    expect(await Promise.race([ask, new Promise((resolve) => setImmediate(resolve))])).toBe('at once');
    proxy.heal();
    await until(async () => (await locks.singleFlight(world.name, () => 'local', options)) === 'old');
  });
});
