// A failure stays a failure on every transport. `test/install` adds Fastify, WebSockets and GraphQL.
import { status } from '@grpc/grpc-js';
import { Controller, Get, Injectable, Res } from '@nestjs/common';
import { APP_FILTER, ExternalContextCreator } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import {
  ClientProxyFactory,
  EventPattern,
  GrpcMethod,
  GrpcStreamMethod,
  MessagePattern,
  RmqContext,
  ServerRMQ,
  Transport,
} from '@nestjs/microservices';
import { lastValueFrom, of } from 'rxjs';
import { sharedLog } from '../lib/client/engine.js';
import { LockBusyError, LockService, RedissonExceptionFilter, WithLock } from '../lib/index.js';
import { freePort } from '../scripts/redis-server.mjs';
import { startApp } from './support/apps.js';
import { startSingle } from './support/deployments.mjs';
import { failureOf, until } from './support/wait.mjs';
import { scenariosOn, warnings } from './support/world.js';

const { serial: it } = scenariosOn(startSingle);
const FILTER = { provide: APP_FILTER, useClass: RedissonExceptionFilter };

// Or one test's lines would count towards the next one's summary.
afterEach(() => sharedLog.flush());

/** Guards a method with a lock that another process holds. */
async function busyLock(world) {
  await (await world.service()).lock(world.name);
  return WithLock(world.name, { waitTime: 0 });
}

async function serveMessages(world, controller, transport, options = {}) {
  const app = await startApp(world, { controllers: [controller], providers: [FILTER] }, options, (created) =>
    created.connectMicroservice(transport, { inheritAppConfig: true, deferInitialization: true }),
  );
  await app.startAllMicroservices();
  return app;
}

function connect(world, transport) {
  const client = ClientProxyFactory.create(transport);
  world.cleanups.push(() => client.close());
  return client;
}

async function wrongPassword(world) {
  const { address } = await world.deployment.options();
  return { address: address.replace('//', '//nobody:wrong@'), lazyInitialization: true };
}

describe("a library's handler", () => {
  async function handlerOf(world, type) {
    const Busy = await busyLock(world);
    @Injectable()
    class Consumer {
      @Busy
      async handle() {}
    }
    const app = await startApp(world, { providers: [Consumer, FILTER] });
    const consumer = app.get(Consumer);
    return app.get(ExternalContextCreator).create(consumer, consumer.handle, 'handle', ...Array(5), type);
  }

  for (const type of ['rmq', 'rpc', undefined]) {
    it(`fails with the error itself, which is logged, in a context of type ${type}`, async (world) => {
      const handle = await handlerOf(world, type);
      expect(await failureOf(handle({}, { status: 'paid' }))).toBeInstanceOf(LockBusyError);
      expect(world.warnings()).toEqual([expect.stringContaining('A handler failed with LOCK_BUSY')]);
    });
  }

  it('is told from a microservice when stack traces are off', async (world) => {
    const handle = await handlerOf(world, 'rpc');
    const { stackTraceLimit } = Error;
    world.cleanups.push(() => (Error.stackTraceLimit = stackTraceLimit));
    Error.stackTraceLimit = 0;
    expect(await failureOf(handle({}))).toBeInstanceOf(LockBusyError);
    expect(Error.stackTraceLimit).toBe(0);
  });

  it('rejects for GraphQL, so that no middleware takes the error for a value', async (world) => {
    const resolve = await handlerOf(world, 'graphql');
    expect((await failureOf(resolve())).extensions).toMatchObject({ code: 'LOCK_BUSY', status: 409 });
  });
});

describe('messages', () => {
  it('over TCP: a caller gets the code, and an event that did not run is logged', async (world) => {
    const Busy = await busyLock(world);
    @Controller()
    class Handlers {
      @MessagePattern('sell')
      @Busy
      async sell() {}

      @EventPattern('sold')
      @Busy
      async sold() {}

      @EventPattern('late')
      @WithLock(world.name, { signal: () => AbortSignal.timeout(1) })
      async late() {}
    }
    const tcp = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
    await serveMessages(world, Handlers, tcp);
    const client = connect(world, tcp);
    client.emit('sold', {});
    await until(() => world.warnings().length === 1);
    client.emit('late', {});
    await until(() => warnings.some((line) => /A handler failed.*timeout/.test(line)));

    const error = await failureOf(lastValueFrom(client.send('sell', {})));
    expect(error).toMatchObject({ statusCode: 409, code: 'LOCK_BUSY' });
    expect(JSON.stringify(error)).not.toContain(world.name);
  });

  it('over gRPC: each kind of call gets a status, which says whether to retry', async (world) => {
    const Busy = await busyLock(world);
    @Controller()
    class Stock {
      @GrpcMethod()
      @Busy
      async sell() {}

      @GrpcMethod()
      @Busy
      async watch() {}

      @GrpcStreamMethod()
      @Busy
      async import() {}
    }
    const start = async (options = {}) => {
      const url = `127.0.0.1:${await freePort()}`;
      const channelOptions = { 'grpc.enable_http_proxy': 0 };
      const protoPath = 'test/support/stock.proto';
      const grpc = { transport: Transport.GRPC, options: { url, package: 'shop', protoPath, channelOptions } };
      const app = await serveMessages(world, Stock, grpc, options);
      const stock = connect(world, grpc).getService('Stock');
      const calls = () => [stock.sell({}), stock.watch({}), stock.import(of({}))];
      return {
        app,
        codes: () => Promise.all(calls().map(async (call) => (await failureOf(lastValueFrom(call))).code)),
      };
    };
    const proxy = world.proxy();
    const { codes } = await start(await world.deployment.options(proxy));
    expect(await codes()).toEqual(Array(3).fill(status.ABORTED));
    proxy.refuse();
    expect(await codes()).toEqual(Array(3).fill(status.UNAVAILABLE));
    expect(await (await start(await wrongPassword(world))).codes()).toEqual(Array(3).fill(status.INTERNAL));
  });

  it("from RabbitMQ: Nest's nackOnInternalError still rejects an event", async (world) => {
    const Busy = await busyLock(world);
    @Controller()
    class Handlers {
      @EventPattern('sold')
      @Busy
      async sold() {}
    }
    // Nest's own server, with no broker behind it.
    const strategy = new ServerRMQ({ noAck: false, nackOnInternalError: true });
    Object.assign(strategy, { listen: (done) => done(), close() {} });
    await serveMessages(world, Handlers, { strategy });
    const nacked = [];
    const channel = { ack() {}, reject() {}, nack: (message) => nacked.push(message) };
    const message = { properties: {} };
    await strategy.handleEvent('sold', { pattern: 'sold', data: {} }, new RmqContext([message, channel, 'sold']));
    await until(() => nacked.includes(message));
    expect(world.errors()).toHaveLength(1);
  });

  it('from the event emitter: the failure is logged', async (world) => {
    const Busy = await busyLock(world);
    @Injectable()
    class Listener {
      @OnEvent('sold')
      @Busy
      async sold() {}
    }
    const app = await startApp(world, { imports: [EventEmitterModule.forRoot()], providers: [Listener, FILTER] });
    await app.get(EventEmitter2).emitAsync('sold');
    expect(world.errors()).toHaveLength(1);
  });
});

describe('HTTP', () => {
  async function serve(world, options = {}) {
    await busyLock(world);
    @Controller()
    class Routes {
      constructor(private readonly locks: LockService) {}

      @Get()
      index() {
        return this.locks.lock(world.name, { waitTime: 0 });
      }

      @Get('begun')
      begun(@Res() response) {
        response.write('half');
        return this.index();
      }

      @Get('accepted')
      accepted(@Res() response) {
        response.status(202).send('whole');
        return this.index();
      }
    }
    const app = await startApp(world, { controllers: [Routes], providers: [FILTER] }, options);
    await app.listen(0, '127.0.0.1');
    return app.getUrl();
  }

  it('invites no retry after a refused password', async (world) => {
    const response = await fetch(await serve(world, await wrongPassword(world)));
    expect([response.status, response.headers.get('retry-after')]).toEqual([503, null]);
    expect(await response.text()).not.toContain('Try again');
  });

  it('breaks off a response that has begun, leaves a whole one, and logs both', async (world) => {
    const url = await serve(world);
    const read = async (path) => (await fetch(`${url}/${path}`)).text();
    await failureOf(read('begun'));
    expect(await read('accepted')).toBe('whole');
    await until(() => world.warnings().length === 2);
  });
});
