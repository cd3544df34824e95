import { inspect } from 'node:util';
import {
  ConfigError,
  LockLostError,
  LockNotHeldError,
  RedissonError,
  RedisUnavailableError,
  runAsOwner,
} from '../../lib/index.js';
import { elapse, failureOf, times, until } from '../support/wait.mjs';

const PARKED_FOR = 600_000;

export function ticketsContract(it, { network }) {
  const ttlOf = async (world) => (await world.client()).getLock(world.name).remainTimeToLive();
  const park = async (locks, name, kind = 'fenced', time = PARKED_FOR) =>
    locks.detach(await locks.lock(name, { kind }), time);

  describe('a ticket', () => {
    for (const kind of ['plain', 'fenced']) {
      it(`carries a ${kind} lock past its scope and its client, and past those who wait`, async (world) => {
        const [first, second] = [await world.client({ shutdownTimeout: 60_000 }), await world.service()];
        const lock = kind === 'plain' ? first.getLock(world.name) : first.getFencedLock(world.name);
        let old, behind;
        const ticket = await lock.withLock((handle) => {
          behind = failureOf(lock.lock({ reentrant: false }));
          return first.detach((old = handle), PARKED_FOR);
        });
        expect(old.signal.aborted).toBe(true);
        await expect(first.detach(old, PARKED_FOR)).rejects.toThrow(LockNotHeldError);
        expect(await lock.tryLock()).toBeNull();
        await first.shutdown();
        expect((await behind).code).toBe('CLIENT_CLOSED');
        expect(await ttlOf(world)).toBeGreaterThan(PARKED_FOR - 60_000);

        const waiting = second.withLock(world.name, () => 'served');
        const resumed = await second.resume(ticket);
        expect(resumed.token).toBe(old.token);
        expect(await ttlOf(world)).toBeLessThanOrEqual(30_000);
        expect(await resumed.run(() => second.withLock(world.name, () => 'inside'))).toBe('inside');
        await resumed.unlock();
        expect(await waiting).toBe('served');
        expect(world.warnings()).toEqual([]);
        await world.untilNothingRemains();
      });
    }

    it('works for one of several callers, once', async (world) => {
      const services = await times(2, () => world.service());
      const ticket = await park(services[0], world.name);
      const outcomes = await times(4, (i) => services[i % 2].resume(ticket).catch((error) => error));
      const [winner, ...others] = outcomes.filter((outcome) => !(outcome instanceof LockLostError));
      expect(others).toEqual([]);
      for (const locks of services) await expect(winner.run(() => locks.resume(ticket))).rejects.toThrow(LockLostError);
      await winner.unlock();
      await expect(services[0].resume(ticket)).rejects.toThrow(LockLostError);
    });

    it('is no good once its lock has expired or been forced open', async (world) => {
      const client = await world.client();
      const locks = await world.service();
      const forced = await park(locks, world.name);
      expect(await client.getLock(world.name).forceUnlock()).toBe(true);
      const expiring = await park(locks, world.name, 'plain', 1500);
      await expect(locks.resume(forced)).rejects.toThrow(LockLostError);
      const next = await locks.lock(world.name, { waitTime: 10_000 });
      await expect(locks.resume(expiring)).rejects.toThrow(LockLostError);
      await next.unlock();
    });

    it('opens nothing when it is tampered with, and shows in no error', async (world) => {
      const locks = await world.service();
      const [ticket, other] = [await park(locks, world.name), await park(locks, `${world.name}-other`)];
      const [kind, secret, name] = ticket.split('.');
      const forged = [
        `plain.${secret}.${name}`,
        `${kind}.${secret.replace(/^./, (char) => (char === 'A' ? 'B' : 'A'))}.${name}`,
        `${kind}.${secret}.${other.split('.')[2]}`,
      ];
      const malformed = [`${ticket} `, ticket.slice(1), secret, '', undefined, { ticket }];
      const errors = await Promise.all([...forged, ...malformed].map((each) => failureOf(locks.resume(each))));
      expect(errors.map(({ code }) => code)).toEqual([
        ...forged.map(() => 'LOCK_LOST'),
        ...malformed.map(() => 'INVALID_CONFIG'),
      ]);
      errors.push(await failureOf(locks.lock(world.name, { waitTime: 0 })));
      expect(inspect([errors, world.warnings()], { depth: 5 })).not.toContain(secret);
      await runAsOwner(async () => {
        const handle = await locks.resume(ticket);
        expect(await locks.withLock(world.name, () => 'inside', { waitTime: 0 })).toBe('inside');
        await handle.unlock();
      });
    });

    it('is refused for what cannot be parked, which stays held', async (world) => {
      const [locks, stranger] = await times(2, () => world.service());
      const refuse = async (handle, problem, through = locks, time = PARKED_FOR) => {
        const error = await failureOf(through.detach(handle, time));
        expect(error).toBeInstanceOf(ConfigError);
        expect(error.message).toMatch(problem);
        handle.assertHeld();
      };
      await locks.withLock(world.name, async (outer) => {
        await refuse(outer, /leaseTime must be/, locks, 0);
        await refuse(outer, /another client/, stranger);
        await locks.withLock(world.name, (inner) => times(2, (i) => refuse(i ? inner : outer, /re-entered/)));
      });
      await locks.withLock(world.name, (handle) => refuse(handle, /kind is fair/), { kind: 'fair' });
      await locks.withLock([world.name, `${world.name}-2`], (handle) => refuse(handle, /several locks/));
      await locks.withLock(world.name, (handle) => refuse(handle, /holdAtLeast/), { holdAtLeast: 30_000 });
    });

    it('is not given for a lock that was lost', async (world) => {
      const locks = await world.service();
      const handle = await locks.lock(world.name);
      await (await world.client()).getLock(world.name).forceUnlock();
      await expect(locks.detach(handle, PARKED_FOR)).rejects.toThrow(LockLostError);
      await world.untilNothingRemains();
    });

    it('P3: stays good, for the time that it had left, if its grant comes after an abort', async (world) => {
      const locks = await world.service();
      const ticket = await locks.detach(await locks.lock(world.name, { kind: 'fenced', label: 'Ann' }), PARKED_FOR);
      const proxy = network ? world.proxy() : undefined;
      const impatient = await world.service({ proxy });
      const [held, controller] = [proxy?.holdReplyTo('resume'), new AbortController()];
      const resuming = failureOf(impatient.resume(ticket, { signal: controller.signal }));
      const deliver = held && (await held);
      controller.abort();
      expect((await resuming).name).toBe('AbortError');
      deliver?.();
      const lock = (await world.client()).getLock(world.name);
      await until(async () => (await lock.remainTimeToLive()) > 30_000);
      const [{ id, label }] = (await locks.inspect(world.name)).holders;
      expect(label).toBe('Ann');
      if (network) expect(await world.redis.pttl(`redisson_label:{${world.name}}:${id}`)).toBeGreaterThan(60_000);
      await (await locks.resume(ticket)).unlock();
    });

    for (const kind of ['plain', 'fenced']) {
      it(`renews a ${kind} lock as often as asked, never shortens it, and stays good`, async (world) => {
        const [first, second] = await times(2, () => world.service({ counterTtl: 1000, maxWaiters: 0 }));
        const handle = await first.lock(world.name, { kind });
        const ticket = await first.detach(handle, 30_000);
        const renewals = await times(3, () => second.renew(ticket, PARKED_FOR));
        renewals.push(await second.renew(ticket, 20_000));
        expect(renewals).toEqual(Array(4).fill({ name: world.name, token: handle.token }));
        expect(await ttlOf(world)).toBeGreaterThan(PARKED_FOR - 60_000);
        if (network && kind === 'fenced')
          expect(await world.redis.pttl(`redisson_lock_token:{${world.name}}`)).toBeGreaterThan(PARKED_FOR - 60_000);

        const resumed = await first.resume(ticket);
        expect(resumed.token).toBe(handle.token);
        await expect(second.renew(ticket, PARKED_FOR)).rejects.toThrow(LockLostError);
        expect(await ttlOf(world)).toBeLessThanOrEqual(30_000);
        await resumed.unlock();
        await expect(second.renew(ticket, PARKED_FOR)).rejects.toThrow(LockLostError);
        await world.untilNothingRemains();
      });
    }

    it('renews nothing if it is junk, altered or forced open', async (world) => {
      const locks = await world.service();
      const ticket = await park(locks, world.name, 'fenced', 30_000);
      const calls = [
        locks.renew('junk', PARKED_FOR),
        ...[0, -1, NaN, Infinity, '1000', undefined].map((time) => locks.renew(ticket, time)),
        locks.renew(ticket.replace('fenced', 'plain'), PARKED_FOR),
      ];
      const errors = await Promise.all(calls.map(failureOf));
      expect(errors.map(({ code }) => code)).toEqual([...Array(7).fill('INVALID_CONFIG'), 'LOCK_LOST']);
      expect(inspect(errors, { depth: 5 })).not.toContain(ticket.split('.')[1]);
      expect(await ttlOf(world)).toBeLessThanOrEqual(30_000);
      await locks.forceUnlock(world.name);
      await expect(locks.renew(ticket, PARKED_FOR)).rejects.toThrow(LockLostError);
      expect(await locks.isLocked(world.name)).toBe(false);
    });

    it("shows its lock's label for as long as that is detached, and on no later holder", async (world) => {
      const [locks, admin] = await times(2, () => world.service());
      const holder = async () => (await admin.inspect(world.name)).holders[0];
      const ticket = await locks.detach(await locks.lock(world.name, { label: 'Zoë \ud83d' }), 30_000);
      await locks.renew(ticket, PARKED_FOR);
      expect(await holder()).toMatchObject({ detached: true, label: 'Zoë \ufffd' });
      const labelKey = `redisson_label:{${world.name}}:${(await holder()).id}`;
      if (network) expect(await world.redis.pttl(labelKey)).toBeGreaterThan(PARKED_FOR - 60_000);

      await locks.detach(await locks.resume(ticket), PARKED_FOR);
      expect(await holder()).toEqual({ id: expect.any(String), runtime: 'node', detached: true });
      if (network) expect(await world.redis.pttl(labelKey)).toBeLessThan(60_000);
    });

    if (!network) return;

    it('is renewed by an answer that took longer than its leaseTime, only if the lock has time to spare', async (world) => {
      const proxy = world.proxy();
      const locks = await world.service({ proxy, waitTime: 0 });
      const renewLate = async (ticket, leaseTime) => {
        const held = proxy.holdReplyTo('prolong');
        const renewing = locks.renew(ticket, leaseTime).catch((error) => error);
        const deliver = await held;
        await elapse(leaseTime);
        deliver();
        return renewing;
      };
      const ticket = await park(locks, world.name, 'plain');
      expect(await renewLate(ticket, 400)).toEqual({ name: world.name });
      const short = await park(locks, `${world.name}-short`, 'plain', 600);
      expect(await renewLate(short, 600)).toBeInstanceOf(RedissonError);
    });

    it('P5: is renewed through a lost reply and an outage, and not by a late copy', async (world) => {
      const proxy = world.proxy();
      const [locks, impatient] = [await world.service({ proxy }), await world.service({ proxy, waitTime: 0 })];
      const ticket = await park(locks, world.name, 'fenced', 60_000);
      proxy.refuse();
      const renewing = locks.renew(ticket, 2 * PARKED_FOR);
      await expect(impatient.renew(ticket, PARKED_FOR)).rejects.toThrow(RedisUnavailableError);
      proxy.heal();
      await renewing;
      expect(await ttlOf(world)).toBeGreaterThan(PARKED_FOR);

      const late = [];
      for (const fault of ['dropReplyTo', 'strand']) {
        const onRenew = proxy[fault]('prolong');
        await locks.renew(ticket, PARKED_FOR);
        late.push(await onRenew);
      }
      await locks.resume(ticket);
      for (const deliver of late) await deliver?.();
      expect(await ttlOf(world)).toBeLessThanOrEqual(30_000);
    });

    it('P5: survives a lost reply to each step, and a late copy of each', async (world) => {
      const proxy = world.proxy();
      const locks = await world.service({ proxy });
      let handle = await locks.lock(world.name, { kind: 'fenced' });
      const { token } = handle;
      const late = [];
      for (const fault of ['dropReplyTo', 'strand']) {
        const onPark = proxy[fault]('park');
        const ticket = await locks.detach(handle, PARKED_FOR);
        const onResume = proxy[fault]('resume');
        handle = await locks.resume(ticket);
        late.push(await onPark, await onResume);
        expect(handle.token).toBe(token);
      }
      const ticket = await locks.detach(handle, PARKED_FOR);
      for (const deliver of late) await deliver?.();
      expect(await ttlOf(world)).toBeGreaterThan(30_000);
      await (await locks.resume(ticket)).unlock();
      await world.untilNothingRemains();
    });

    it('P5: reports no loss if a lost reply outlasts the time that it parked the lock for', async (world) => {
      const proxy = world.proxy();
      const locks = await world.service({ proxy });
      const handle = await locks.lock(world.name);
      void proxy.dropReplyTo('park');
      await expect(locks.detach(handle, 1)).rejects.toThrow('was released, not detached');
    });

    it('gives the lock back if Redis parked it and could not say so', async (world) => {
      const proxy = world.proxy();
      const locks = await world.service({ proxy });
      const handle = await locks.lock(world.name);
      const held = proxy.holdReplyTo('park');
      const detaching = failureOf(locks.detach(handle, PARKED_FOR));
      await held;
      proxy.refuse();
      expect(await detaching).toBeInstanceOf(RedisUnavailableError);
      expect(await ttlOf(world)).toBeGreaterThan(30_000);
      proxy.heal();
      await (await locks.lock(world.name, { waitTime: 15_000 })).unlock();
    });
  });
}
