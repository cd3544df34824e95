import { RedisRefusedError, RedisUnavailableError } from '../../../lib/core/contract/errors.js';
import { DIRECT_LINK } from '../../../lib/flight/memory-flight.js';
import { virtualTest as test } from '../../support/virtual-time.mjs';
import { elapse, failureOf, nextTurn, times } from '../../support/wait.mjs';
import { outage } from '../claims.js';
import { isPending } from '../core.js';
import { NAME, never, newProcess } from './rig.js';

const LOAD = { onUnavailable: 'load' };
const endOf = (call) => failureOf(call).then(({ code }) => [code, performance.now()]);

describe('in an outage', () => {
  test('each caller waits for its waitTime or outageTimeout, from when it came or the outage began', async () => {
    const here = newProcess({ outageTimeout: 5000 });
    await here.neighbour().start();
    const ends = [endOf(here.get(never)), endOf(here.get(never))];
    await elapse(500);
    here.server.beginOutage();
    await elapse(1500);
    ends.push(...[Infinity, 0, 300].map((waitTime) => endOf(here.get(never, { waitTime }))));
    await elapse(1000);
    ends.push(endOf(here.get(never)));
    // The poll at 1000 is the first to meet it.
    expect(await Promise.all(ends)).toEqual(
      [6000, 6000, 7000, 2000, 2300, 8000].map((time) => ['REDIS_UNAVAILABLE', time]),
    );
  });

  test('a caller with no time left makes no attempt after its read', async () => {
    const here = newProcess();
    here.fail('read');
    await expect(here.get(never, { waitTime: 0 })).rejects.toThrow('Redis is down');
    expect(here.sent).toEqual(['read']);
  });

  test('callers who could not look get the load that they then wait for, however short its ttl', async () => {
    const here = newProcess({ outageTimeout: 500 });
    const load = await here.neighbour().start({ ttl: 0 });
    here.server.beginOutage();
    const calls = times(3, () => here.get(never));
    await elapse(100);
    here.server.endOutage();
    await elapse(2000);
    await load.finish('value');
    expect(await calls).toEqual(['value', 'value', 'value']);
  });

  test('a caller who could not look does not get a result that had run out', async () => {
    const here = newProcess();
    await here.get(() => 'old', { ttl: 0 });
    here.fail('read');
    expect(await here.get(() => 'new')).toBe('new');
  });

  test('a read that failed does not fail the next', async () => {
    const here = newProcess();
    await here.get(() => 'stored');
    here.fail('read');
    await failureOf(here.get(never, { waitTime: 0 }));
    expect(await here.get(never, { waitTime: 0 })).toBe('stored');
  });

  test('a grant that no replica confirmed counts as one', async () => {
    const here = newProcess();
    const outcome = { is: 'handed-back', why: 'no-replica' };
    const { newClaim } = here.server.entry(NAME).flight.through(DIRECT_LINK);
    here['source'] = {
      newClaim: (next) => ({
        ...newClaim(next),
        attempt: () => nextTurn().then(() => (next().onAnswer(outcome), outcome)),
      }),
    };
    const [strict, lenient] = [failureOf(here.get(never, { waitTime: 0 })), here.get(() => 'local', LOAD)];
    expect([await strict, await lenient]).toMatchObject([{ code: 'REDIS_UNAVAILABLE', lockName: NAME }, 'local']);
    expect(here.warnings).toEqual([expect.stringMatching(/without Redis.*no replica confirmed it/)]);
    expect(performance.now()).toBe(0);
  });

  test('a refusal is no outage', async () => {
    for (const options of [{}, LOAD]) {
      for (const operation of ['read', 'attempt']) {
        const here = newProcess();
        here.fail(operation, new RedisRefusedError('NOPERM', { lockName: NAME }));
        await expect(here.get(never, options)).rejects.toThrow('NOPERM');
      }
    }
  });
});

describe("onUnavailable: 'load'", () => {
  test('loads once for concurrent callers, keeps nothing, and says why', async () => {
    const here = newProcess();
    here.server.beginOutage();
    let loads = 0;
    const get = () => here.get(() => ++loads, LOAD);
    expect([await times(3, get), await get(), here.count('attempt')]).toEqual([[1, 1, 1], 2, 0]);
    const warning = expect.stringMatching(/^Loading "rates" without Redis.*simulating an outage/);
    expect([here.warnings, here.flights['withoutRedis'].size]).toEqual([[warning, warning], 0]);
  });

  test('keeps nothing though an older load hangs', async () => {
    const here = newProcess({ lockWatchdogTimeout: 300 });
    here.server.beginOutage();
    await here.start({ ...LOAD, maxHoldTime: 20 });
    expect([await here.get(() => 1, LOAD), await here.get(() => 2, LOAD)]).toEqual([1, 2]);
  });

  test('stops waiting for another process, and leaves strict callers waiting', async () => {
    const here = newProcess();
    const load = await here.neighbour().start();
    const [strict, lenient] = [here.get(never), here.get(() => 'local', LOAD)];
    await nextTurn();
    here.server.beginOutage();
    expect([await lenient, performance.now()]).toEqual(['local', 1000]);
    here.server.endOutage();
    await load.finish('theirs');
    expect(await strict).toBe('theirs');
  });

  test('waits for a load that is running in its process', async () => {
    const here = newProcess();
    const load = await here.start();
    const [strict, before] = [await here.start(), here.get(never, LOAD)];
    await nextTurn();
    here.server.beginOutage();
    const during = here.get(never, LOAD);
    await elapse(1500);
    await load.finish('value');
    expect([await before, await during, await isPending(strict.result)]).toEqual(['value', 'value', true]);
  });

  test('loads at once when that load fails', async () => {
    const here = newProcess();
    const load = await here.start();
    here.server.beginOutage();
    const during = here.get(() => 'local', LOAD);
    await nextTurn();
    await load.fail(new Error('down'));
    expect([await during, performance.now()]).toEqual(['local', 0]);
  });

  test('does not wait for that load past its waitTime, or once it has lost its lock', async () => {
    const here = newProcess();
    await here.start({ maxHoldTime: 500 });
    here.fail('read');
    here.fail('attempt', new RedisUnavailableError('Redis is down', { lockName: NAME }));
    expect(await here.get(() => performance.now(), { ...LOAD, waitTime: 0 })).toBe(0);
    await elapse(600);
    here.server.beginOutage();
    const attempts = here.count('attempt');
    expect([await here.get(() => performance.now(), LOAD), here.count('attempt')]).toEqual([600, attempts]);
  });

  test("passes on a load's own error about Redis, to its caller and its waiters", async () => {
    const here = newProcess();
    const [inner, own] = ['inner', NAME].map((lockName) => new RedisUnavailableError('down', { lockName }));
    const calls = await times(2, () => failureOf(here.get(() => Promise.reject(inner), LOAD)));
    expect([...calls, await failureOf(here.get(() => Promise.reject(own), LOAD))]).toEqual([inner, inner, own]);
    expect(here.warnings).toEqual([]);
  });

  test('tells the store of an outage, and asks nothing while the store knows of one', async () => {
    const here = newProcess();
    const [error, noted] = [outage(), new Set()];
    const source = (here['source'] = { knownOutage: undefined, noteOutage: (cause) => noted.add(cause) });
    here.fail('attempt', error);
    await here.get(() => 1, LOAD);
    expect([...noted]).toEqual([error]);

    const load = await here.start();
    noted.clear();
    here.fail('read', error);
    const waiting = await here.start(LOAD);
    expect([...noted]).toEqual([error]);
    await load.finish('stored');
    expect(await waiting.result).toBe('stored');

    source.knownOutage = error;
    here.sent.length = 0;
    expect([await here.get(() => 'local', LOAD), here.sent]).toEqual(['local', []]);
    expect(await here.get(never)).toBe('stored');
  });
});
