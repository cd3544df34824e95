import { LockLostError, LockService, RedisUnavailableError } from '../../lib/index.js';
import { adminOf, startReplicated, startSingle } from '../support/deployments.mjs';
import { elapse, failureOf, until } from '../support/wait.mjs';
import { scenariosOn } from '../support/world.js';

const PARKED_FOR = 600_000;
const it = scenariosOn(startSingle);

it('P13: no step counts until a replica has it', async (world) => {
  const [master, replica] = (await world.own(startReplicated())).servers;
  const [admin, link] = [adminOf(master), world.proxy()];
  await adminOf(replica).replicaof('127.0.0.1', await link.forward(master.port));
  await until(async () => link.connections > 0 && (await admin.set('probe', 1)) && (await admin.wait(1, 100)) === 1);
  const direct = { options: () => ({ masterSlaveServersConfig: { masterAddress: master.url } }) };
  const locks = new LockService(await world.client({ slavesSyncTimeout: 1000 }, direct));
  const handle = await locks.lock('unconfirmed');
  const ticket = await locks.detach(await locks.lock('parked'), PARKED_FOR);

  link.blackHole();
  await expect(locks.detach(handle, PARKED_FOR)).rejects.toThrow(/released, not detached: no replica/);
  expect(await admin.exists('unconfirmed')).toBe(0);
  const impatient = new LockService(await world.client({ slavesSyncTimeout: 200, waitTime: 0 }, direct));
  await expect(impatient.renew(ticket, PARKED_FOR)).rejects.toThrow(/no replica confirmed/);
  await expect(locks.resume(ticket, { waitTime: 0 })).rejects.toThrow(RedisUnavailableError);
  await until(async () => (await admin.pttl('parked')) > 30_000);

  const resuming = locks.resume(ticket);
  // Each attempt has an id of its own, so a second one shows that the first grant did not count.
  const attempts = new Set();
  await until(async () => {
    for (const id of await admin.hkeys('parked')) if (!id.startsWith('parked:')) attempts.add(id);
    return attempts.size >= 2;
  });
  link.heal();
  await (await resuming).unlock();
});

it('P3: a ticket whose time ran out on the way is not given', async (world) => {
  const proxy = world.proxy();
  const locks = await world.service({ proxy });
  const handle = await locks.lock(world.name);
  const held = proxy.holdReplyTo('park');
  const detaching = failureOf(locks.detach(handle, 50));
  const deliver = await held;
  await elapse(50);
  deliver();
  expect((await detaching).message).toMatch(/released, not detached: the answer came/);
});

it('a release that has to be repeated does not revive a used ticket', async (world) => {
  const proxy = world.proxy();
  const locks = await world.service({ proxy, responseTimeout: 1000 });
  const ticket = await locks.detach(await locks.lock(world.name), PARKED_FOR);
  const handle = await locks.resume(ticket);
  proxy.refuse();
  await handle.unlock();
  proxy.heal();
  await until(async () => (await world.redis.exists(world.name)) === 0);
  await expect(locks.resume(ticket)).rejects.toThrow(LockLostError);
});

it('keeps the token counter while the lock is parked, and stores nothing of the ticket', async (world) => {
  const { name, redis } = world;
  const counter = `redisson_lock_token:{${name}}`;
  const locks = await world.service({ counterTtl: 5000 });
  const handle = await locks.lock(name, { kind: 'fenced' });
  const ticket = await locks.detach(handle, PARKED_FOR);
  expect(await redis.pttl(counter)).toBeGreaterThan(PARKED_FOR - 30_000);
  expect((await redis.hkeys(name))[0]).not.toContain(ticket.split('.')[1]);

  await redis.del(counter);
  const resumed = await locks.resume(ticket, { leaseTime: 20_000 });
  expect(resumed.token).toBeGreaterThan(handle.token);
  await resumed.unlock();
  expect(await redis.pttl(counter)).toBeGreaterThan(0);
  expect(await redis.pttl(counter)).toBeLessThan(10_000);
});

it("a made-up ticket leaves the application's hash of that name alone", async (world) => {
  const { name, redis } = world;
  await redis.hset(name, '', 'a field with no name');
  const madeUp = `plain.${'a'.repeat(43)}.${Buffer.from(name).toString('base64url')}`;
  await expect((await world.service()).resume(madeUp)).rejects.toThrow(LockLostError);
  expect(await redis.hget(name, '')).toBe('a field with no name');
  expect(await redis.pttl(name)).toBe(-1);
});
