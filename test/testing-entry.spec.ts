import { subscribe } from 'node:diagnostics_channel';
import { jest } from '@jest/globals';
import { ConfigError, currentLock, LockLostError, LockNotHeldError, WithLock, WithPermit } from '../lib/index.js';
import { useTestLocks } from '../lib/testing/index.js';
import { times } from './support/wait.mjs';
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
    expect([kept.signal.aborted, leased.signal.aborted]).toEqual([false, true]);
    expect([await locks.service.isLocked('kept'), await locks.service.isLocked('leased')]).toEqual([true, false]);
  });

  it('honours holdAtLeast', async () => {
    expect([await new Report().run(), await new Report().run()]).toEqual(['report', undefined]);
    jest.advanceTimersByTime(30_001);
    expect(await new Report().run()).toBe('report');
  });

  it('makes a name busy elsewhere', async () => {
    const releases = ['report', 'printer'].map((name) => locks.holdElsewhere(name));
    expect([await new Report().run(), await locks.service.isLocked('report')]).toEqual([undefined, true]);
    const waiting = Promise.all([locks.service.withLock('report', () => 'entered'), new Report().print()]);
    await jest.advanceTimersByTimeAsync(5000);
    expect(locks.taken).toEqual([]);
    releases.forEach((release) => release());
    expect(await waiting).toEqual(['entered', 'printed']);
  });

  it('makes a held lock or permit lost', async () => {
    expect(() => locks.lose('a')).toThrow(LockNotHeldError);
    const body = ({ name, signal }) => (locks.lose(name), signal.aborted);
    await expect(locks.service.withLock('a', body)).rejects.toMatchObject({ code: 'LOCK_LOST', result: true });
    await expect(locks.service.withPermit('b', body, { permits: 1 })).rejects.toThrow(LockLostError);
    expect(await locks.service.tryLock('a')).not.toBeNull();
  });
});
