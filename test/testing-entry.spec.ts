import { subscribe } from 'node:diagnostics_channel';
import { jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  ConfigError,
  currentLock,
  LockLostError,
  LockNotHeldError,
  RedisUnavailableError,
  WhileLeader,
  WithLock,
  WithPermit,
} from '../lib/index.js';
import { RedissonTestingModule, TestLocks, useTestLocks } from '../lib/testing/index.js';
import { failureOf, times } from './support/wait.mjs';
import './support/world.js';

jest.useFakeTimers();

let sockets = 0;
subscribe('net.client.socket', () => sockets++);

class Report {
  @WithLock('report', { onBusy: 'skip', holdAtLeast: 30_000 })
  async run() {
    return currentLock().name;
  }

  @WithPermit('printer', { permits: 2 })
  async print() {
    return 'printed';
  }
}

describe('useTestLocks, under fake timers', () => {
  let locks;
  beforeEach(() => void (locks = useTestLocks()));
  afterEach(async () => {
    await locks.close();
    expect([sockets, jest.getTimerCount()]).toEqual([0, 0]);
  });

  it('serves objects made with new, and records what was taken', async () => {
    await locks.service.withLock(['b', 'a'], () => locks.service.withLock('a', () => new Report().print()), {
      kind: 'fair',
    });
    expect(locks.taken).toEqual([
      { name: 'a', kind: 'fair' },
      { name: 'b', kind: 'fair' },
      { name: 'printer', kind: 'permit' },
    ]);
    await locks.close();
    await expect(new Report().print()).rejects.toThrow(ConfigError);
  });

  it.each(['plain', 'fair', 'fenced', 'write'])('passes a %s lock on with no timer advanced', async (kind) => {
    let count = 0;
    const increment = async () => (count = (await count) + 1);
    await times(20, () => locks.service.withLock('a', increment, { kind }));
    expect(count).toBe(20);
  });

  it('keeps a watchdog lock and expires a leased one as the clock jumps', async () => {
    const [kept, leased] = [
      await locks.service.lock('kept'),
      await locks.service.lock('leased', { leaseTime: 60_000 }),
    ];
    jest.advanceTimersByTime(3_600_000);
    expect(kept.signal.aborted).toBe(false);
    expect(leased.signal.aborted).toBe(true);
    expect(await locks.service.isLocked('kept')).toBe(true);
    expect(await locks.service.isLocked('leased')).toBe(false);
  });

  it('honours holdAtLeast', async () => {
    expect([await new Report().run(), await new Report().run()]).toEqual(['report', undefined]);
    jest.advanceTimersByTime(30_001);
    expect(await new Report().run()).toBe('report');
  });

  it('makes a name busy elsewhere', async () => {
    const releases = ['report', 'printer'].map((name) => locks.holdElsewhere(name));
    expect(await new Report().run()).toBeUndefined();
    expect(await locks.service.isLocked('report')).toBe(true);
    const waiting = Promise.all([locks.service.withLock('report', () => 'entered'), new Report().print()]);
    await jest.advanceTimersByTimeAsync(5000);
    expect(locks.taken).toEqual([]);
    releases.forEach((release) => release());
    expect(await waiting).toEqual(['entered', 'printed']);
  });

  it('fails calls in an outage, after outageTimeout', async () => {
    locks.simulateOutage();
    const { service, client } = locks;
    await expect(service.tryLock('a')).rejects.toThrow(RedisUnavailableError);
    await expect(service.isLocked('a')).rejects.toThrow(RedisUnavailableError);
    const failures = [];
    for (const call of [service.lock('a'), new Report().print(), client.getSemaphore('s').release()])
      void failureOf(call).then(({ code }) => failures.push(code));
    await jest.advanceTimersByTimeAsync(14_000);
    expect(failures).toEqual([]);
    await jest.advanceTimersByTimeAsync(2000);
    expect(failures).toEqual(Array(3).fill('REDIS_UNAVAILABLE'));
  });

  it('lets holds, waiters and changes ride out a short outage', async () => {
    const held = await locks.service.lock('held');
    const semaphore = locks.client.getSemaphore('s');
    const recover = locks.simulateOutage();
    const calls = Promise.all([locks.service.withLock('a', () => 'entered'), semaphore.release()]);
    await jest.advanceTimersByTimeAsync(12_000);
    expect(locks.taken).toEqual([{ name: 'held', kind: 'plain' }]);
    recover();
    recover();
    await jest.advanceTimersByTimeAsync(60_000);
    expect(await calls).toEqual(['entered', undefined]);
    expect(await semaphore.availablePermits()).toBe(1);
    expect(held.signal.aborted).toBe(false);
    locks.simulateOutage();
    await expect(semaphore.availablePermits()).rejects.toThrow(RedisUnavailableError);
  });

  it.each(['plain', 'fair', 'fenced', 'read', 'write', 'permit', 'flight'])(
    'frees a %s hold that ended in an outage, as that ends',
    async (kind) => {
      const { service } = locks;
      const run = (body, waitTime = undefined) => {
        if (kind === 'permit') return service.withPermit('a', body, { permits: 1, waitTime });
        if (kind === 'flight') return service.singleFlight('a', body, { ttl: 1, waitTime });
        return service.withLock('a', body, { kind: kind === 'read' && waitTime === 0 ? 'write' : kind, waitTime });
      };
      let recover;
      await failureOf(run(() => ((recover = locks.simulateOutage()), Promise.reject(new Error('failed')))));
      recover();
      expect(await run(() => 'in', 0)).toBe('in');
    },
  );

  it('names a leader elsewhere, and loses a detached lock or a permit taken by hand', async () => {
    const { service, client } = locks;
    locks.holdElsewhere('feed');
    expect(await service.elect('feed', () => undefined).leader()).toEqual({ host: 'another-process', pid: 0 });

    const ticket = await service.detach(await service.lock('page'), 60_000);
    locks.lose('page');
    await expect(service.resume(ticket)).rejects.toThrow(LockLostError);

    const semaphore = client.getPermitExpirableSemaphore('seats');
    await semaphore.trySetPermits(1);
    const id = await semaphore.acquire();
    locks.lose('seats');
    expect(await semaphore.tryRelease(id)).toBe(false);
  });

  it('loses a hold whose lease runs out in an outage', async () => {
    const { signal } = await locks.service.lock('a');
    const recover = locks.simulateOutage();
    await jest.advanceTimersByTimeAsync(31_000);
    expect(signal.reason).toBeInstanceOf(LockLostError);
    recover();
    expect(await locks.service.tryLock('a')).not.toBeNull();
  });

  it('returns permits in the order of their leases, however they were taken', async () => {
    const semaphore = locks.client.getPermitExpirableSemaphore('s');
    await semaphore.trySetPermits(101);
    const ids = await times(101, (i) => semaphore.acquire({ leaseTime: 1000 * (1 + ((i * 37) % 101)) }));
    await semaphore.updateLeaseTime(ids[0], -1);
    for (let second = 1; second <= 101; second++) {
      jest.advanceTimersByTime(1000);
      expect(await semaphore.availablePermits()).toBe(second - 1);
    }
  });

  it('makes a held lock or permit lost', async () => {
    expect(() => locks.lose('a')).toThrow(LockNotHeldError);
    const body = ({ name, signal }) => (locks.lose(name), signal.aborted);
    await expect(locks.service.withLock('a', body)).rejects.toMatchObject({ code: 'LOCK_LOST', result: true });
    await expect(locks.service.withPermit('b', body, { permits: 1 })).rejects.toThrow(LockLostError);
    expect(await locks.service.tryLock('a')).not.toBeNull();
  });
});

describe('sharedWith', () => {
  @Injectable()
  class Feed {
    readonly terms = [];

    @WhileLeader('feed')
    async follow(handle) {
      this.terms.push(handle);
    }
  }

  const apps = [];
  afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

  async function start(sharedWith = undefined) {
    const imports = [RedissonTestingModule.forRoot({ sharedWith })];
    const app = await Test.createTestingModule({ imports, providers: [Feed] }).compile();
    apps.push(app);
    await app.init();
    await jest.advanceTimersByTimeAsync(10);
    return { app, locks: app.get(TestLocks), terms: app.get(Feed).terms };
  }

  it('has one app lead, and hand over to the other as it closes', async () => {
    const first = await start();
    const second = await start(first.locks);
    await jest.advanceTimersByTimeAsync(60_000);
    expect([first.terms.length, second.terms.length]).toEqual([1, 0]);
    await first.app.close();
    await jest.advanceTimersByTimeAsync(10);
    expect(first.terms[0].signal.aborted).toBe(true);
    expect(second.terms[0].token).toBeGreaterThan(first.terms[0].token);
  });

  it('shares results, tickets and faults, and keeps a record for each', async () => {
    const one = (await start()).locks;
    const other = (await start(one)).locks;
    await one.service.singleFlight('rate', () => 1, { ttl: 1000 });
    expect(await other.service.singleFlight('rate', () => 2, { ttl: 1000 })).toBe(1);
    const { signal } = await other.service.resume(await one.service.detach(await one.service.lock('page'), 1000));
    one.lose('page');
    expect(signal.aborted).toBe(true);
    expect(other.taken).toEqual([{ name: 'page', kind: 'plain' }]);
    const recover = one.simulateOutage();
    await expect(other.service.tryLock('page')).rejects.toThrow(RedisUnavailableError);
    recover();
  });

  it('is one server to a red lock, where other apps are several', async () => {
    const redLockOf = (...all) => all[0].client.getRedLock(...all.map(({ client }) => client.getLock('a')));
    const [one, other] = [(await start()).locks, (await start()).locks];
    expect(await redLockOf(one, other).withLock(() => 'in')).toBe('in');
    const twin = (await start(one)).locks;
    expect(() => redLockOf(one, twin)).toThrow(ConfigError);
  });

  it('takes only a TestLocks', () => {
    for (const sharedWith of [null, {}, TestLocks] as never[])
      expect(() => useTestLocks({ sharedWith })).toThrow(ConfigError);
  });
});
