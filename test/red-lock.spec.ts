import { ConfigError, LockLostError, RedisUnavailableError } from '../lib/index.js';
import { lockContracts } from './contracts/index.js';
import { LEASE } from './contracts/leases.js';
import { redSubject } from './contracts/subjects.js';
import { startSingle } from './support/deployments.mjs';
import { abortOf, occupancy, times } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

let starting;
const three = () => (starting ??= times(3, () => startSingle()));
afterAll(async () => Promise.all((await three()).map((server) => server.stop())));

const it = scenariosOn(async () => (await three())[0]);

lockContracts(it, [redSubject(three)]);

describe('red lock on one key of one server', () => {
  const redLockOf = (clients, name) => clients[0].getRedLock(...clients.map((client) => client.getLock(name)));

  it('is refused as it is made', async (world) => {
    const clients = await times(3, async (i) => world.client({}, (await three())[i % 2]));
    expect(() => redLockOf(clients, world.name)).toThrow(ConfigError);
  });

  it('is refused at its first attempt, if the server goes by several addresses', async (world) => {
    const clients = await times(3, () => world.client({ proxy: world.proxy() }));
    await expect(redLockOf(clients, world.name).lock()).rejects.toThrow('the same key on the same server');
    await world.untilNothingRemains();
  });
});

describe('red lock on five servers', () => {
  async function setUp(world, options = {}) {
    const five = await times(5, () => world.own(startSingle()));
    const subject = redSubject(() => five);
    const [mine, theirs] = await times(2, async () => (await subject.join(world, options)).lock());
    return { five, mine, theirs, kill: (i) => five[i].servers[0].kill() };
  }

  it('is kept, contended and taken with two killed, and lost with three', async (world) => {
    const { mine, theirs, kill } = await setUp(world, { lockWatchdogTimeout: LEASE });
    await mine.withLock(async () => {
      await times(2, kill);
      expect(await theirs.tryLock({ waitTime: 2 * LEASE })).toBeNull();
    });
    const room = occupancy();
    await times(10, (i) => [mine, theirs][i % 2].withLock(() => room.visit()));
    expect(room.peak).toBe(1);

    const handle = await mine.lock();
    await kill(2);
    expect(await abortOf(handle.signal)).toBeInstanceOf(LockLostError);
    await expect(theirs.tryLock()).rejects.toThrow(RedisUnavailableError);
  });

  it('does not wait for two servers that hang', async (world) => {
    const { five, mine, theirs } = await setUp(world, { responseTimeout: 600_000 });
    for (const { servers } of five.slice(0, 2)) servers[0].process.kill('SIGSTOP');
    await mine.withLock(async () => expect(await theirs.tryLock()).toBeNull());
    expect(await theirs.tryLock({ waitTime: 5000 })).not.toBeNull();
  });

  it('gives back a minority, and does not spin on its own announcements', async (world) => {
    const { five, mine } = await setUp(world);
    for (const { redis } of five.slice(0, 3))
      await redis.multi().hset(world.name, 'other:1', 1).pexpire(world.name, 60_000).exec();
    expect(await mine.tryLock({ waitTime: 1000 })).toBeNull();
    await world.untilNothingRemains(undefined, five.slice(3));
    expect(Number(/cmdstat_hset:calls=(\d+)/.exec(await five[4].redis.info('commandstats'))[1])).toBeLessThan(30);
  });

  it('waits for a free majority that is further away than a refusal', async (world) => {
    const servers = await three();
    const proxy = world.proxy();
    const clients = await Promise.all(servers.map((server, i) => world.client(i > 0 ? { proxy } : {}, server)));
    await clients[0].getLock(world.name).lock();
    proxy.replyDelay = 120;
    const lock = clients[0].getRedLock(...clients.map((client) => client.getLock(world.name)));
    expect(await lock.tryLock({ waitTime: 5000 })).not.toBeNull();
  });

  it('does not enter on a majority that answers after the lease', async (world) => {
    const proxy = world.proxy();
    const { mine } = await setUp(world, { proxy });
    proxy.replyDelay = 180;
    await expect(mine.tryLock({ leaseTime: 200 })).rejects.toThrow(/lease had run out/);
  });

  for (const [how, order] of Object.entries({
    'at once': [[0, 1, 2]],
    'in turn': [[0], [1], [2]],
    backwards: [[2], [1], [0]],
  })) {
    it(`leaves nothing when its clients shut down ${how} during an attempt`, async (world) => {
      const servers = await three();
      const { clients, lock } = await redSubject(three).join(world, { shutdownTimeout: 10_000 });
      // It can be granted while the client that keeps its state is still open.
      const call = lock()
        .withLock(() => undefined)
        .catch(() => undefined);
      for (const step of order) await Promise.all(step.map((i) => clients[i].shutdown()));
      await call;
      expect(await Promise.all(servers.map(({ redis }) => redis.exists(world.name)))).toEqual([0, 0, 0]);
    });
  }

  it('refuses members that are not independent plain locks', async (world) => {
    const [a, b] = await times(2, () => world.client());
    expect(() => a.getRedLock(a.getLock('x'), a.getLock('y'))).toThrow(ConfigError);
    expect(() => a.getRedLock(a.getLock('x'), b.getFairLock('x'))).toThrow(ConfigError);
    expect(() => a.getRedLock()).toThrow(ConfigError);
  });
});
