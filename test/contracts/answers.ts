import { LockService } from '../../lib/index.js';
import { failureOf, gate, until } from '../support/wait.mjs';

const ignore = () => undefined;

/** What a client says of a name is what is so, in memory as on Redis. */
export function answersContract(it) {
  describe('an answer', () => {
    it('that rejects a withPermit call at once leaves the total as it was', async (world) => {
      const [client, finish] = [await world.client(), gate()];
      const locks = new LockService(client);
      const calls = [1, 2].map(() => locks.withPermit(world.name, () => finish.opened, { permits: 1 }));
      await world.untilWaiting();
      const rejected = [
        locks.withPermit(world.name, ignore, { permits: 3, signal: AbortSignal.abort() }),
        locks.withPermit(world.name, ignore, { permits: 3, leaseTime: 100, watchdogTimeout: 100 }),
        locks.withPermit(world.name, 'no body' as never, { permits: 3 }),
      ];
      await Promise.all(rejected.map(failureOf));
      finish.open();
      await Promise.all(calls);
      expect(await client.getPermitExpirableSemaphore(world.name).getPermits()).toBe(1);
    });

    it('to a call whose signal has aborted stores nothing, and spends no ticket', async (world) => {
      const [client, signal, { name }] = [await world.client(), AbortSignal.abort(), world];
      const locks = new LockService(client);
      const ticket = await locks.detach(await locks.lock(`parked-${name.slice(1)}`), 60_000);
      const calls = [
        ...(['plain', 'fair', 'fenced', 'read', 'write'] as const).map((kind) => locks.lock(name, { kind, signal })),
        locks.withPermit(name, ignore, { permits: 1, signal }),
        locks.singleFlight(name, () => 'rejected', { ttl: 60_000, signal }),
        locks.resume(ticket, { signal }),
      ];
      for (const error of await Promise.all(calls.map(failureOf))) expect(error).toBe(signal.reason);
      expect((await world.deployment?.keys(`*${name}*`)) ?? []).toEqual([]);
      expect(await client.getLock(name).isExists()).toBe(false);
      expect(await locks.singleFlight(name, () => 'loaded', { ttl: 1 })).toBe('loaded');
      await (await locks.resume(ticket)).unlock();
    });

    for (const options of [{}, { counterTtl: 60_000 }]) {
      it(`of isLocked is true only while a permit is held, with ${JSON.stringify(options)}`, async (world) => {
        const [locks, { name }] = [await world.service(options), world];
        expect(await locks.withPermit(name, () => locks.isLocked(name), { permits: 2 })).toBe(true);
        expect(await locks.isLocked(name)).toBe(false);
        await world.clients[0].getPermitExpirableSemaphore(name).acquire({ leaseTime: 50 });
        await until(async () => !(await locks.isLocked(name)));
        expect(await world.clients[0].getLock(name).isExists()).toBe(true);
      });
    }

    it('of isLocked is false for a semaphore or a latch, which have no holders', async (world) => {
      const client = await world.client();
      await client.getSemaphore(`${world.name}-a`).trySetPermits(1, { leaseTime: 60_000 });
      await client.getCountDownLatch(`${world.name}-b`).trySetCount(1);
      expect(await new LockService(client).isLocked([`${world.name}-a`, `${world.name}-b`])).toBe(false);
    });

    it('about a detached lock names no process', async (world) => {
      const locks = await world.service();
      await locks.detach(await locks.lock(world.name, { kind: 'fenced' }), 60_000);
      await expect(locks.lock(world.name, { waitTime: 0 })).rejects.toThrow('detached, and held for whoever has its');
      expect(await locks.elect(world.name, ignore).leader()).toBeNull();
    });
  });
}
