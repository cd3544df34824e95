import { LockBusyError, LockConflictError, LockLostError, LockService } from '../../lib/index.js';
import { elapse, failureOf, times, until } from '../support/wait.mjs';

const LEASE = 600_000;
const MOVING_IN = { waitForStringLocks: true };

export function stringLockContract(it) {
  /** Takes the name as another library does. Gives a check that the key is as it was. */
  async function holdAsString({ redis, name }, value = 'secret') {
    await redis.set(name, value, 'PX', LEASE);
    return async () => {
      expect(await redis.get(name)).toBe(value);
      expect(await redis.pttl(name)).toBeGreaterThan(LEASE / 2);
      expect(await redis.pttl(name)).toBeLessThanOrEqual(LEASE);
    };
  }

  describe("another library's lock", () => {
    for (const kind of ['plain', 'fair', 'fenced']) {
      it(`P1: keeps ${kind} callers out, who get in by polling once it is gone`, async (world) => {
        const expectUntouched = await holdAsString(world);
        const clients = await times(2, () => world.client(MOVING_IN));
        const [first, second] = clients.map((client) => new LockService(client));
        // So only the string's own short poll can wake them.
        for (const client of clients) client.engine.coordinator.pollInterval = Infinity;
        expect(await first.tryLock(world.name, { kind })).toBeNull();
        const busy = await failureOf(first.lock(world.name, { kind, waitTime: 200 }));
        expect(busy).toBeInstanceOf(LockBusyError);
        expect(busy.message).toContain('another lock library');
        await world.untilNothingRemains(new RegExp(`^${world.name}$`));

        let served = 0;
        const waiting = times(4, (i) => [first, second][i % 2].withLock(world.name, () => served++, { kind }));
        await world.untilWaiting();
        await elapse(200);
        expect(served).toBe(0);
        await expectUntouched();
        await world.redis.del(world.name);
        await waiting;
        await world.untilNothingRemains();
      });

      it(`P2: is left alone by a ${kind} holder whose lock it has replaced`, async (world) => {
        const locks = await world.service(MOVING_IN);
        for (const use of [
          (handle) => handle.unlock(),
          (handle) => handle.extend(2 * LEASE),
          ...(kind === 'fair' ? [] : [(handle) => locks.detach(handle, 1000)]),
        ]) {
          const handle = await locks.lock(world.name, { kind });
          const expectUntouched = await holdAsString(world);
          await expect(use(handle)).rejects.toThrow(LockLostError);
          await handle.unlock().catch(() => undefined);
          await expectUntouched();
          await world.redis.del(world.name);
        }
        await world.untilNothingRemains();
      });

      it(`is a conflict that names the option, for a ${kind} caller without it`, async (world) => {
        const expectUntouched = await holdAsString(world);
        const locks = await world.service();
        for (const error of await times(2, (i) => failureOf(locks.lock(world.name, { kind, waitTime: i * LEASE })))) {
          expect(error).toBeInstanceOf(LockConflictError);
          expect(error.message).toMatch(/waitForStringLocks.*another name/);
        }
        await expectUntouched();
        await until(async () => (await world.deployment.keys(`*${world.name}*`)).length === 1, 3000);
      });
    }

    it('keeps fair callers in their order, and is waited out when it expires', async (world) => {
      await holdAsString(world);
      const services = await times(2, () => world.service(MOVING_IN));
      const [order, waits] = [[], []];
      for (const i of [0, 1, 2, 3]) {
        waits.push(services[i % 2].withLock(world.name, () => order.push(i), { kind: 'fair' }));
        await world.untilQueued(i + 1);
      }
      await world.redis.pexpire(world.name, 50);
      await Promise.all(waits);
      expect(order).toEqual([0, 1, 2, 3]);
    });

    it('is seen but never shown or removed, whatever its value', async (world) => {
      const client = await world.client(MOVING_IN);
      const locks = new LockService(client);
      for (const value of ['secret', '1']) {
        const ticket = await locks.detach(await locks.lock(world.name), LEASE);
        const expectUntouched = await holdAsString(world, value);
        const report = await locks.inspect(world.name);
        expect(report.holders).toEqual([{ id: 'another lock library', runtime: 'unknown' }]);
        expect(await locks.isLocked(world.name)).toBe(true);
        expect(await locks.list(`${world.name}*`)).toEqual([]);
        const forced = [
          locks.forceUnlock(world.name),
          locks.forceUnlock(world.name, { holder: report.holders[0].id }),
          client.getLock(world.name).forceUnlock(),
          client.getFairLock(world.name).forceUnlock(),
        ];
        expect(await Promise.all(forced)).toEqual([false, false, false, false]);
        await expect(locks.renew(ticket, 2 * LEASE)).rejects.toThrow(LockLostError);
        await expect(locks.resume(ticket)).rejects.toThrow(LockLostError);
        await expectUntouched();
        await world.redis.del(world.name);
      }
    });

    it('is a conflict for the other kinds, as is a string with no expiry for all', async (world) => {
      const expectUntouched = await holdAsString(world);
      const [locks, without] = [await world.service(MOVING_IN), await world.service()];
      const calls = [
        locks.lock(world.name, { kind: 'read' }),
        locks.lock(world.name, { kind: 'write' }),
        locks.withPermit(world.name, () => undefined, { permits: 1 }),
        without.inspect(world.name),
        without.forceUnlock(world.name),
      ];
      for (const error of await Promise.all(calls.map(failureOf)))
        expect(error).toMatchObject({ code: 'LOCK_CONFLICT', message: expect.stringContaining('waitForStringLocks') });
      await expectUntouched();

      await world.redis.persist(world.name);
      for (const kind of ['plain', 'fair', 'fenced'])
        await expect(locks.lock(world.name, { kind })).rejects.toThrow('another type. Pick another name');
    });

    it('is not mistaken for permits that have a counterTtl', async (world) => {
      const locks = await world.service({ ...MOVING_IN, counterTtl: LEASE });
      const report = await locks.withPermit(world.name, () => locks.inspect(world.name), { permits: 1 });
      expect([report.kind, await locks.inspect(world.name)]).toEqual(['permit', null]);
    });
  });
}
