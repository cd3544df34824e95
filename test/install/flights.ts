// Runs the recipes of the single flight page as they are printed there, with the real libraries that they name.
import { strict as assert } from 'node:assert';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClsPluginTransactional, Transactional, TransactionHost } from '@nestjs-cls/transactional';
import { instanceToPlain } from 'class-transformer';
import { Redis } from 'ioredis';
import { ClsModule } from 'nestjs-cls';
import { LockService, RedissonModule } from 'nestjs-redisson';
import { User, Users } from './docs-single-flight-md/entities.js';
import { Catalogue } from './docs-single-flight-md/not-found.js';
import { Partner } from './docs-single-flight-md/token.js';
import { Prices } from './docs-single-flight-md/transactions.js';

@Injectable()
class TestPartner extends Partner {
  signIns = 0;
  expiresIn = 0;
  protected signIn = async () => ({ value: `token ${++this.signIns}`, expiresIn: this.expiresIn });
}

@Injectable()
class TestCatalogue extends Catalogue {
  selects = 0;
  protected select = async (id: number) => (this.selects++, id === 1 ? { name: 'Kettle' } : null);
}

const ann = Object.assign(new User(), { name: 'Ann', joinedAt: new Date(0), passwordHash: 'hidden' });

@Injectable()
class TestUsers extends Users {
  protected select = async (id: number) => (id === 1 ? ann : null);
}

/** A transaction works on a copy of the one row, and is always rolled back here. */
const committed = { price: 10 };
const adapter = {
  connectionToken: undefined,
  optionsFactory: () => ({
    wrapWithTransaction: (_options: unknown, body: () => Promise<unknown>, setTransaction: (row: object) => void) => (
      setTransaction({ ...committed }),
      body()
    ),
    getFallbackInstance: () => committed,
  }),
};
const row = () => TransactionHost.getInstance().tx as typeof committed;

@Injectable()
class TestPrices extends Prices {
  protected select = async () => row().price;

  @Transactional()
  async tryDiscount(read: () => Promise<number>) {
    row().price = 1;
    return read();
  }
}

@Module({
  imports: [
    RedissonModule.forRoot({ address: process.env.REDIS_URL }),
    ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ adapter })] }),
  ],
  providers: [TestPartner, TestCatalogue, TestUsers, TestPrices],
})
class AppModule {}

const warnings: unknown[] = [];
const logger = { log: () => undefined, error: console.error, warn: (line: unknown) => warnings.push(line) };
const app = await NestFactory.createApplicationContext(AppModule, { logger });
const locks = app.get(LockService);
const redis = new Redis(process.env.REDIS_URL as string);

async function stored(name: string) {
  const { text, stored_at, expires_at } = await redis.hgetall(`redisson_flight_result:{${name}}`);
  return { text, life: Number(expires_at) - Number(stored_at) };
}

const partner = app.get(TestPartner);
const threeTokens = async () => (await Promise.all([1, 2, 3].map(() => partner.token()))).map(({ value }) => value);
partner.expiresIn = 20;
assert.deepEqual(await threeTokens(), Array(3).fill('token 1'));
partner.expiresIn = 3600;
assert.deepEqual([...(await threeTokens()), ...(await threeTokens())], Array(6).fill('token 2'));
assert.equal((await stored('partner-token')).life, 3_570_000);

const catalogue = app.get(TestCatalogue);
assert.deepEqual(await Promise.all([1, 2, 2].map((id) => catalogue.find(id))), [{ name: 'Kettle' }, null, null]);
assert.equal(catalogue.selects, 2);
assert.deepEqual([(await stored('product-1')).life, (await stored('product-2')).life], [60_000, 2000]);

const users = app.get(TestUsers);
for (const user of [await users.find(1), await users.find(1)]) {
  assert(user instanceof User);
  assert.deepEqual(instanceToPlain(user), { name: 'Ann', joinedAt: new Date(0) });
}
assert.doesNotMatch((await stored('user-1')).text, /hidden/);
assert.equal(await users.find(2), null);

const prices = app.get(TestPrices);
assert.deepEqual([await prices.tryDiscount(() => prices.get(1)), await prices.get(1)], [10, 10]);
assert.deepEqual(warnings, []);

// Without the last two recipes, the hash and the uncommitted price are both shared.
const carelessly = <T>(name: string, load: () => T) => locks.singleFlight(name, load, { ttl: 60_000 });
assert.equal(instanceToPlain(await carelessly('user', () => ann)).passwordHash, 'hidden');
assert.match(String(warnings), /has an instance of User/);
await prices.tryDiscount(() => carelessly('price', () => row().price));
assert.equal(await carelessly('price', () => row().price), 1);

redis.disconnect();
await app.close();
