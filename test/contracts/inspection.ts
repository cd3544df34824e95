import { ClientClosedError, ConfigError, LockConflictError, LockLostError, LockService } from '../../lib/index.js';
import { leave, never } from '../support/deadlocks.js';
import { failureOf, times, until } from '../support/wait.mjs';

const KINDS = ['plain', 'fair', 'fenced', 'read', 'write'];

export function inspectionContract(it) {
  describe('from the app', () => {
    it('list shows what is held under the prefix and matches, as inspect does', async (world) => {
      const keyPrefix = `${world.name}[*]:`;
      const [holder, admin] = await times(2, () => world.service({ keyPrefix }));
      for (const kind of KINDS) await holder.lock(kind, { kind });
      await holder.lock('read', { kind: 'read' });
      await holder.withLock('free', () => undefined, { kind: 'fenced' });
      await holder.withPermit('idle', () => undefined, { permits: 1 });
      await world.clients[0].getSemaphore('count').trySetPermits(3);
      for (const name of ['pool', '{tagged}-pool']) {
        await new Promise((entered) => leave(holder.withPermit(name, () => (entered(0), never()), { permits: 2 })));
      }
      leave(admin.lock('fair', { kind: 'fair' }));
      await until(async () => (await admin.inspect('fair')).queueLength === 1);

      const reports = await admin.list();
      expect(reports.map(({ name, kind, holders }) => `${name} ${kind} ${holders.length}`)).toEqual([
        'fair fair 1',
        'fenced fenced 1',
        'plain lock 1',
        'pool permit 1',
        'read read 2',
        'write write 1',
        '{tagged}-pool permit 1',
      ]);
      expect(reports.map(Object.keys)).toEqual(JSON.parse(JSON.stringify(reports)).map(Object.keys));
      const idsOf = ({ kind, holders }) => [kind, holders.map(({ id }) => id).sort()];
      for (const report of reports) expect(idsOf(await admin.inspect(report.name))).toEqual(idsOf(report));
      expect(reports[1]).toMatchObject({ holders: [{ pid: process.pid }], token: expect.any(Number) });
      expect(reports[1].ttl).toBeGreaterThan(0);

      const namesOf = async (pattern) => (await admin.list(pattern)).map(({ name }) => name);
      expect(await namesOf('[p-r]*')).toEqual(['plain', 'pool', 'read']);
      expect(await namesOf('*pool')).toEqual(['pool', '{tagged}-pool']);
      expect(await namesOf('ool')).toEqual([]);
      for (const name of ['free', 'idle', 'unused']) expect(await admin.inspect(name)).toBeNull();
    });

    it('inspect shows the labels of a long hold, wait and load', async (world) => {
      const [locks, admin] = await times(2, () => world.service());
      const load = `${world.name}-load`;
      await locks.lock(world.name, { label: 'holder' });
      leave(locks.lock(world.name, { label: 'waiter' }));
      leave(locks.singleFlight(load, never, { ttl: 1000, label: 'loader' }));
      await until(async () => (await admin.inspect(load)) && (await admin.inspect(world.name)).waiters === 1);
      expect(await admin.list(`${world.name}*`)).toMatchObject([
        { holders: [{ label: 'holder', heldFor: expect.any(Number) }], waiting: [{ label: 'waiter' }] },
        { name: load, kind: 'flight', holders: [{ label: 'loader' }] },
      ]);
      await expect(admin.forceUnlock(load)).rejects.toThrow(/single-flight load/);
    });

    it('inspect shows whose each permit of a weight is, and forceUnlock removes them together', async (world) => {
      const [locks, admin] = await times(2, () => world.service());
      leave(locks.withPermit(world.name, never, { permits: 4, weight: 3, label: 'heavy' }));
      leave(locks.withPermit(world.name, never, { permits: 4, label: 'light' }));
      const labels = async () => (await admin.inspect(world.name))?.holders.map(({ label }) => label) ?? [];
      await until(async () => (await labels()).includes('heavy') && (await labels()).includes('light'));
      expect((await labels()).sort()).toEqual(['heavy', 'heavy', 'heavy', 'light']);

      const { id } = (await admin.inspect(world.name)).holders.findLast(({ label }) => label === 'heavy');
      expect(await admin.forceUnlock(world.name, { holder: id })).toBe(true);
      expect(await labels()).toEqual(['light']);
    });

    for (const kind of [...KINDS, 'permit']) {
      it(`forceUnlock frees a ${kind} hold for its waiter, and tells a holder in the same client`, async (world) => {
        const [locks, other] = await times(2, () => world.service());
        const run = (service, body, as = kind) =>
          as === 'permit'
            ? service.withPermit(world.name, body, { permits: 1 })
            : service.withLock(world.name, body, { kind: as });
        const body = async ({ signal }) => {
          const [{ id }] = (await other.inspect(world.name)).holders;
          waiting = run(other, () => 'served', kind.replace('read', 'write'));
          await world.untilWaiting();
          outcomes.push(await locks.forceUnlock(world.name, { holder: 'somebody else' }), signal.aborted);
          outcomes.push(await locks.forceUnlock(world.name, { holder: id }), signal.aborted);
        };
        let waiting;
        const outcomes = [];
        await expect(run(locks, body)).rejects.toThrow(LockLostError);
        expect(outcomes).toEqual([false, false, true, true]);
        expect(await waiting).toBe('served');
        expect(await locks.forceUnlock(world.name)).toBe(false);
      });
    }

    it('forceUnlock removes the holder that it is given, or else all', async (world) => {
      const locks = await world.service();
      const readers = await times(3, () => locks.lock(world.name, { kind: 'read' }));
      const [{ id }] = (await locks.inspect(world.name)).holders;
      expect(await locks.forceUnlock(world.name, { holder: id })).toBe(true);
      expect(await locks.forceUnlock(world.name, { holder: id })).toBe(false);
      expect(readers.filter(({ signal }) => signal.aborted)).toHaveLength(1);
      expect(await locks.forceUnlock(world.name)).toBe(true);
      expect(await locks.inspect(world.name)).toBeNull();
    });

    it('forceUnlock reaches the permits that a report has no room for', async (world) => {
      const client = await world.client();
      const [locks, semaphore] = [new LockService(client), client.getPermitExpirableSemaphore(world.name)];
      await semaphore.trySetPermits(1002);
      await semaphore.acquire({ permits: 1000, leaseTime: 60_000 });
      const [last] = await times(2, () => semaphore.acquire({ leaseTime: 120_000 }));
      expect((await locks.inspect(world.name)).holders).toHaveLength(1000);
      expect(await locks.forceUnlock(world.name, { holder: last })).toBe(true);
      expect(await semaphore.availablePermits()).toBe(1);
      expect(await locks.forceUnlock(world.name)).toBe(true);
      expect(await semaphore.availablePermits()).toBe(1002);
      expect([await locks.inspect(world.name), await locks.forceUnlock(world.name)]).toEqual([null, false]);
    });

    it('they refuse bad input, what is not a lock, and a closed client', async (world) => {
      const client = await world.client();
      const locks = new LockService(client);
      const handle = await locks.lock(world.name);
      const bad = [
        locks.list(7),
        locks.list('*'.repeat(5000)),
        locks.inspect(''),
        locks.forceUnlock([world.name]),
        locks.forceUnlock(world.name, 'an id'),
        locks.forceUnlock(world.name, { holder: null }),
        locks.forceUnlock(world.name, { holdr: 'an id' }),
      ];
      for (const error of await Promise.all(bad.map(failureOf))) expect(error).toBeInstanceOf(ConfigError);
      await handle.unlock();

      await client.getSemaphore(world.name).trySetPermits(3);
      expect(await locks.forceUnlock(world.name)).toBe(false);
      expect(await client.getSemaphore(world.name).availablePermits()).toBe(3);
      if (world.deployment) {
        await world.redis.set(world.name, 'data');
        for (const call of ['inspect', 'forceUnlock'])
          await expect(locks[call](world.name)).rejects.toThrow(LockConflictError);
        expect(await world.redis.get(world.name)).toBe('data');
      }

      await client.shutdown();
      for (const call of ['list', 'inspect', 'forceUnlock'])
        await expect(locks[call](world.name)).rejects.toThrow(ClientClosedError);
    });
  });
}
