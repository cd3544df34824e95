import { Redis } from 'ioredis';
import { LockService, Redisson } from 'nestjs-redisson';

const [address, name, callers, rounds] = process.argv.slice(2);
const client = await Redisson.create({ address });
const [locks, redis] = [new LockService(client), new Redis(address)];

async function increment() {
  await redis.set(`${name}-value`, Number(await redis.get(`${name}-value`)) + 1);
}

await Promise.all(
  Array.from({ length: Number(callers) }, async () => {
    for (let i = 0; i < Number(rounds); i++) await locks.withLock(name, increment);
  }),
);
redis.disconnect();
await client.shutdown();
