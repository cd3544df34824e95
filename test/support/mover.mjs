// One instance of an app that is moving to this library. It runs either a page's class, or an old library by itself.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';

const { library, file, exported, method } = JSON.parse(process.argv[2]);
const url = process.env.REDIS_URL;
const redis = new Redis(url).on('error', () => undefined);
const LEASE = 30_000;

/** An update that is lost unless it is alone. The test can make it stall. */
async function update(id) {
  await redis.sadd(`test:${id}:crowds`, await redis.incr(`test:${id}:inside`));
  const value = Number(await redis.get(`test:${id}:value`));
  do await sleep(2);
  while (await redis.exists(`test:${id}:stall`));
  await redis.set(`test:${id}:value`, value + 1);
  await redis.decr(`test:${id}:inside`);
}
Object.assign(globalThis, { charge: update, render: update });

const RETRIES = { retryCount: 1000, retryDelay: 20, retryJitter: 10 };

const OLD = {
  'SET NX PX': () => async (id) => {
    const [key, value] = [`order-${id}`, randomUUID()];
    while (!(await redis.set(key, value, 'PX', LEASE, 'NX'))) await sleep(20);
    await update(id);
    const release = "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1])";
    if (!(await redis.eval(release, 1, key, value))) throw new Error('The key was changed');
  },
  async 'redlock 4'() {
    const redlock = new (await import('redlock')).default([redis], RETRIES);
    return async (id) => {
      const lock = await redlock.lock(`order-${id}`, LEASE);
      await update(id);
      await lock.unlock();
    };
  },
  async 'redlock 5'() {
    const redlock = new (await import('redlock-5')).default([redis], RETRIES);
    return (id) => redlock.using([`order-${id}`], LEASE, () => update(id));
  },
  async 'redis-semaphore'() {
    const { Mutex } = await import('redis-semaphore');
    return async (id) => {
      const mutex = new Mutex(redis, `order-${id}`);
      await mutex.acquire();
      await update(id);
      await mutex.release();
    };
  },
};

async function startApp() {
  const { NestFactory } = await import('@nestjs/core');
  const { RedissonModule } = await import('nestjs-redisson');
  const page = await import(pathToFileURL(file).href);
  const imports = [RedissonModule.forRoot({ address: url })];
  if (library === 'murlock') {
    const { MurLockModule } = await import('murlock');
    imports.push(MurLockModule.forRoot({ redisOptions: { url }, wait: 3, maxAttempts: 200, logLevel: 'error' }));
  }
  const providers = [page[exported], { provide: Redis, useValue: redis }];
  const root = page.OrderModule ?? { module: class AppModule {}, imports, providers };
  const service = (await NestFactory.createApplicationContext(root, { logger: false })).get(page[exported]);
  return (id) => service[method](id);
}

const run = await (file ? startApp() : OLD[library]());
process.on('disconnect', () => process.exit());
process.on('message', ({ call, id }) =>
  run(id).then(
    () => process.send({ call }),
    (error) => process.send({ call, error: error.message }),
  ),
);
process.send({});
