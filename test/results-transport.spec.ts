import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { LockService } from '../lib/index.js';
import { adminOf, startReplicated, startSingle } from './support/deployments.mjs';
import { startFront } from './support/front.mjs';
import { times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);
const KEPT = { ttl: 600_000 };
const MIB = 1 << 20;

/** Takes whatever it is sent at once, as the system's buffers do, and passes on `bytes` each way in 10 ms. */
async function narrowLink(world, bytes) {
  const link = { address: '', connections: 0, mostHeld: 0 };
  const pass = (from, to) => {
    const held = [];
    let size = 0;
    const timer = setInterval(() => {
      for (let sent = 0; held.length > 0 && sent < bytes; sent += held[0].length, size -= held.shift().length)
        to.write(held[0]);
    }, 10);
    from.on('data', (chunk) => {
      held.push(chunk);
      link.mostHeld = Math.max(link.mostHeld, (size += chunk.length));
    });
    from.on('error', () => undefined).on('close', () => (clearInterval(timer), to.destroy()));
  };
  const listener = createServer((client) => {
    const server = connect(world.deployment.servers[0].port, '127.0.0.1');
    link.connections++;
    pass(client, server);
    pass(server, client);
  }).listen(0, '127.0.0.1');
  world.cleanups.push(() => listener.close());
  await once(listener, 'listening');
  link.address = `redis://127.0.0.1:${(listener.address() as { port: number }).port}`;
  return link;
}

describe('results', () => {
  it('open a connection of their own on first use, and locks do not wait for it', async (world) => {
    for (const checkLockSyncedSlaves of [false, true]) {
      const proxy = world.proxy();
      const locks = await world.service({ proxy, checkLockSyncedSlaves, responseTimeout: 600_000 });
      const held = await locks.lock(world.name);
      expect(proxy.connections).toBe(checkLockSyncedSlaves ? 2 : 1);
      for (const [i, operation] of [/\r\nhgetex\r\n|"peek"/, 'acquire', 'store'].entries()) {
        const holding = proxy.holdReplyTo(operation);
        const result = locks.singleFlight(`${world.name}-${checkLockSyncedSlaves}-${i}`, () => i, KEPT);
        const deliver = await holding;
        await held.extend(60_000);
        await locks.withLock(`${world.name}-other`, () => undefined);
        deliver();
        expect(await result).toBe(i);
      }
      await held.unlock();
    }
  });

  it.serial('in flight are bounded by bytes, both ways', async (world) => {
    const link = await narrowLink(world, MIB / 2);
    const locks = await world.service({ address: link.address, responseTimeout: 30_000 });
    // Some are small enough to share a batch, and each character of them is three bytes.
    const textOf = (i) => (i % 10 === 0 ? String(i).padEnd(MIB) : String(i).padEnd(20_000, '€'));
    const ask = (load) =>
      times(200, async (i) => (await locks.singleFlight(`${world.name}${i}`, () => load(i), KEPT)) === textOf(i));
    expect(await ask(textOf)).not.toContain(false);
    await until(async () => (await world.redis.keys(`*${world.name}*`)).length === 200);
    expect(await ask(() => 'loaded again')).not.toContain(false);
    expect(link.mostHeld).toBeLessThan(12 * MIB);
  });

  it('may take longer than responseTimeout to leave and to arrive', async (world) => {
    const link = await narrowLink(world, 1);
    const locks = await world.service({ address: link.address, responseTimeout: 1000 });
    const text = 'x'.repeat(7 * MIB);
    expect((await locks.singleFlight(world.name, () => text, KEPT)).length).toBe(text.length);
    const connections = link.connections;
    expect((await locks.singleFlight(world.name, () => 'loaded again', KEPT)).length).toBe(text.length);
    expect([connections, link.connections]).toEqual([2, 2]);
  });
});

describe('a hit never comes from', () => {
  const SERVERS = { 'a demoted master': [], 'a demoted master with no HGETEX': ['rename-command HGETEX ""'] };
  for (const [title, config] of Object.entries(SERVERS)) {
    it(title, async (world) => {
      const deployment = await world.own(startReplicated(1, await ifKnown(world, config)));
      const [old, promoted] = deployment.servers;
      // Each has a client of its own, since the first to learn of the change would lead the others away.
      const ways = [
        { count: 1, options: KEPT },
        { count: 1, options: { ...KEPT, staleFor: 1 } },
        { count: 10, options: KEPT },
      ];
      const join = async () => new LockService(await world.client({ checkLockSyncedSlaves: false }, deployment));
      const readers = await times(ways.length, join);
      const nameOf = (way, i) => `${world.name}-${way}-${i}`;
      const ask = (value) =>
        times(ways.length, (way) =>
          times(ways[way].count, (i) => readers[way].singleFlight(nameOf(way, i), () => value, ways[way].options)),
        ).then((values) => [...new Set(values.flat())]);
      await ask('old');
      expect(await ask('other')).toEqual(['old']);

      await adminOf(promoted).replicaof('NO', 'ONE');
      await adminOf(old).replicaof('127.0.0.1', await stalledPort(world, promoted));
      const writer = await join();
      await times(ways.length, (way) => times(ways[way].count, (i) => writer.forget(nameOf(way, i))));
      expect(await ask('new')).toEqual(['new']);
    });
  }

  /** Redis does not start if it is told to rename a command that it lacks. */
  async function ifKnown(world, config) {
    return (await world.redis.command('INFO', 'hgetex'))[0] ? config : [];
  }

  it('a replica behind a proxy that sends it every read', async (world) => {
    const { servers, redis } = await world.own(startReplicated());
    const reads = new Set(await redis.acl('CAT', 'read'));
    const front = await startFront({ route: ({ name }) => servers[Number(reads.has(name))].port });
    world.cleanups.push(front.stop);
    const locks = await world.service({ address: front.url });
    await locks.singleFlight(world.name, () => 'old', KEPT);
    await until(async () => (await adminOf(servers[1]).keys(`*result*${world.name}*`)).length > 0);
    await adminOf(servers[1]).replicaof('127.0.0.1', await stalledPort(world, servers[0]));
    await locks.forget(world.name);
    expect(await locks.singleFlight(world.name, () => 'new', KEPT)).toBe('new');
  });
});

it('a hit is served by a master that refuses writes', async (world) => {
  const deployment = await world.own(startSingle());
  const locks = new LockService(await world.client({}, deployment));
  await locks.singleFlight(world.name, () => 'stored', KEPT);
  for (const setting of ['maxmemory', 'min-replicas-to-write']) {
    await deployment.redis.config('SET', setting, 1);
    expect(await locks.singleFlight(world.name, () => 'loaded again', KEPT)).toBe('stored');
    await deployment.redis.config('SET', setting, 0);
  }
});

/** A way to `master` along which a replica gets nothing. */
function stalledPort(world, master) {
  const proxy = world.proxy();
  proxy.blackHole();
  return proxy.forward(master.port);
}
