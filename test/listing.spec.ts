import fc from 'fast-check';
import { LockService } from '../lib/index.js';
import { matcherOf } from '../lib/inspection/glob.js';
import { useTestLocks } from '../lib/testing/index.js';
import { leave, never } from './support/deadlocks.js';
import { startSingle } from './support/deployments.mjs';
import { startFront } from './support/front.mjs';
import { oneSlot, without } from './support/providers.mjs';
import { failureOf } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);

const holdPermit = (locks, name) =>
  new Promise((entered) => leave(locks.withPermit(name, () => (entered(0), never()), { permits: 1 })));

describe('a listing', () => {
  for (const [title, rules, scriptsForData] of [
    ['in front of one node', [], (count) => count < 50],
    ['with shards', [oneSlot()], (count) => count === 0],
    ['with shards and no TYPE', [oneSlot(), without('type')], (count) => count >= 2500],
  ]) {
    it(`scans once, through a proxy that refuses SCAN with TYPE, ${title}`, async (world) => {
      const requests = [];
      const rule = (request) => {
        requests.push(request);
        return request.name === 'scan' && /type/i.test(request.args)
          ? { reply: new Error('ERR syntax error') }
          : undefined;
      };
      const front = await world.own(
        startFront({ route: () => world.deployment.servers[0].port, rules: [rule, ...rules] }),
      );
      const keyPrefix = `${world.name}:`;
      const locks = await world.service({ address: front.url, keyPrefix });
      await locks.lock('lock');
      await holdPermit(locks, 'pool');
      await world.redis.mset(Array.from({ length: 2500 }, (_, i) => [`${keyPrefix}cached-${i}`, 'data']).flat());

      expect((await locks.list()).map(({ name }) => name)).toEqual(['lock', 'pool']);
      const cursors = requests.filter(({ name }) => name === 'scan').map(({ args }) => args[0]);
      expect(cursors.length).toBeGreaterThan(1);
      expect(cursors.filter((cursor) => cursor === '0')).toHaveLength(1);
      expect(scriptsForData(requests.filter(({ keys }) => `${keys}`.includes('cached')).length)).toBe(true);
    });
  }

  it('passes over the keys that the ACL hides', async (world) => {
    const { name } = world;
    await world.redis.acl('SETUSER', name, 'on', '>secret', '+@all', `~*${name}-mine*`, '&*');
    const locks = await world.service({ username: name, password: 'secret' });
    await locks.lock(`${name}-mine`);
    await world.redis.set(`${name}-theirs`, 'data');
    expect(await locks.list(`${name}*`)).toMatchObject([{ name: `${name}-mine` }]);
  });

  test("shows a test's holder elsewhere, whom forceUnlock removes", async () => {
    const locks = useTestLocks();
    locks.holdElsewhere('report');
    const waiting = locks.service.withLock('report', () => 'served');
    expect(await locks.service.list()).toMatchObject([{ name: 'report', holders: [{ id: 'another process' }] }]);
    expect(await locks.service.forceUnlock('report')).toBe(true);
    expect(await waiting).toBe('served');
    expect(await locks.service.inspect('report')).toBeNull();
    await locks.close();
  });

  test('keeps a later holder elsewhere when one that was forced out lets go', async () => {
    const locks = useTestLocks();
    const release = locks.holdElsewhere('report');
    await locks.service.forceUnlock('report');
    locks.holdElsewhere('report');
    release();
    expect(await locks.service.isLocked('report')).toBe(true);
    await locks.close();
  });

  it('says that the client has shut down, if it does so during the scan', async (world) => {
    const proxy = world.proxy();
    const client = await world.client({ proxy });
    proxy.blackHole();
    const listing = failureOf(new LockService(client).list('order-*'));
    await client.shutdown();
    expect(await listing).toMatchObject({ code: 'CLIENT_CLOSED', lockName: 'order-*' });
  });

  it('matches a pattern as Redis does', async (world) => {
    const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength });
    const names = [...new Set(fc.sample(textOf('abc-^]\\*\né', 3), { numRuns: 500, seed: 1 }))];
    await world.redis.sadd(world.name, names);
    // Redis orders the bytes of a range as signed on some machines, so a pattern has either ranges or high bytes.
    const patterns = ['abc-^[[]]\\*?', 'aé^[]\\**??'].flatMap((units) =>
      fc.sample(textOf(units, 7), { numRuns: 1000, seed: 1 }),
    );
    const replies = await Promise.all(
      patterns.map((glob) => world.redis.sscan(world.name, 0, 'MATCH', glob, 'COUNT', 1e4)),
    );
    const differing = patterns.filter(
      (glob, i) => `${names.filter(matcherOf(glob)).sort()}` !== `${replies[i][1].sort()}`,
    );
    expect(differing).toEqual([]);
    expect(replies.filter(([, found]) => found.length > 0).length).toBeGreaterThan(200);
    // This one would never end if the matcher backtracked.
    expect(matcherOf(`${'*a'.repeat(500)}*b`)('a'.repeat(1024))).toBe(false);
  });
});
