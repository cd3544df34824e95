import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Config } from '../../lib/index.js';
import { startCluster, startSingle } from '../support/deployments.mjs';
import { nextTurn, times, until } from '../support/wait.mjs';
import { scenariosOn } from '../support/world.js';
import { base64, startJvm } from './jvm.js';
import { javaParty, nodeParty } from './parties.js';
import { VERSIONS } from './redisson.mjs';

const LEASE = 2400;
/** Well short of the 30 s after which Java would look again by itself. */
const PROMPTLY = 12_000;

const run = promisify(execFile);

describe.each(VERSIONS)('beside Redisson %s', (version) => {
  const hasFencedLock = version !== '3.12.0';
  /** What one side holds, and what the other must then be refused. */
  const PAIRS = [
    ...['plain', 'fair', ...(hasFencedLock ? ['fenced'] : []), 'write', 'multi', 'permit', 'semaphore'].map((kind) => [
      kind,
      kind,
    ]),
    ['read', 'write'],
    ['write', 'read'],
  ];
  const EXPIRING = PAIRS.filter(([kind]) => kind !== 'semaphore');

  /** JVMs on a deployment, shared by the tests of the enclosing suite. */
  function jvmsFor(options = {}) {
    let starting;
    afterAll(async () => (await starting)?.kill());
    return (world) =>
      (starting ??= world.deployment.options().then((where) => startJvm(version, { ...where, ...options })));
  }

  async function setUp(world, jvm, [held, asked], holderIsJava, options = {}, name = world.name) {
    const client = await world.client(options);
    if (held === 'permit' || held === 'semaphore') await client.getSemaphore(name).trySetPermits(1);
    const party = (isJava, kind) => (isJava ? javaParty(jvm, kind, name) : nodeParty(client, kind, name));
    return { client, holder: party(holderIsJava, held), rival: party(!holderIsJava, asked) };
  }

  function excludesAndWakes(it, java) {
    for (const holderIsJava of [true, false]) {
      const [first, second] = holderIsJava ? ['Java', 'Node'] : ['Node', 'Java'];
      for (const pair of PAIRS) {
        it(`${first}'s ${pair[0]} keeps out ${second}'s ${pair[1]}, and wakes it by message`, async (world) => {
          const { client, holder, rival } = await setUp(world, await java(world), pair, holderIsJava);
          expect([await holder.take(0), await rival.take(0)]).toEqual([true, false]);
          const start = performance.now();
          const waiting = rival.take(25_000);
          await world.untilWaiting();
          await (holderIsJava ? world.stopPolling(client) : until(rival.isAsleep));
          await holder.give();
          expect([await waiting, performance.now() - start < PROMPTLY]).toEqual([true, true]);
          await rival.give();
        });
      }

      it(`${first}'s count-down wakes ${second}'s await`, async (world) => {
        const client = await world.client();
        const [latch, thread] = [client.getCountDownLatch(world.name), (await java(world)).thread()];
        const inJava = (...words) => thread('latch', world.name, ...words);
        await (holderIsJava ? inJava('trySetCount', 'l:2') : latch.trySetCount(2));
        const countDown = () => (holderIsJava ? inJava('countDown') : latch.countDown());
        const wait = async (waitTime) =>
          String(await (holderIsJava ? latch.await({ waitTime }) : inJava('await', `l:${waitTime}`, 'ms')));
        await countDown();
        expect(await wait(200)).toBe('false');
        await until(async () => (await world.deployment.channels(`*${world.name}*`)).length === 0);
        const waiting = wait(PROMPTLY);
        await world.untilWaiting();
        if (holderIsJava) await world.stopPolling(client);
        await countDown();
        expect(await waiting).toBe('true');
      });
    }
  }

  describe('on one server', () => {
    const it = scenariosOn(startSingle);
    const java = jvmsFor();
    const brief = { lockWatchdogTimeout: LEASE };
    const briefJava = jvmsFor(brief);

    excludesAndWakes(it, java);

    for (const pair of EXPIRING) {
      // Java has no watchdog for permits.
      for (const holderIsJava of pair[0] === 'permit' ? [false] : [true, false]) {
        it(`${holderIsJava ? 'Java' : 'Node'}'s ${pair[0]} is renewed past its lease, against a ${pair[1]}`, async (world) => {
          const { holder, rival } = await setUp(world, await briefJava(world), pair, holderIsJava, brief);
          expect([await holder.take(0), await rival.take(2 * LEASE)]).toEqual([true, false]);
          await holder.give();
        });
      }
    }

    it.serial('gives Node every kind that a killed JVM held', async (world) => {
      const doomed = await startJvm(version, { ...(await world.deployment.options()), ...brief });
      world.cleanups.push(doomed.kill);
      const rivals = await times(EXPIRING.length, async (i) => {
        const name = `${world.name}-${i}`;
        const { rival } = await setUp(world, doomed, EXPIRING[i], true, {}, name);
        expect([await javaParty(doomed, EXPIRING[i][0], name, 2 * LEASE).take(0), await rival.take(0)]).toEqual([
          true,
          false,
        ]);
        return rival;
      });
      await doomed.kill();
      expect(await Promise.all(rivals.map((rival) => rival.take(PROMPTLY)))).not.toContain(false);
    });

    for (const [held, asked] of EXPIRING) {
      it.serial(`gives Java a ${asked} after a Node process is killed holding a ${held}`, async (world) => {
        const task = held === 'multi' ? { name: [world.name, `${world.name}-b`] } : { kind: held };
        const worker = await world.worker({ ...task, options: { lockWatchdogTimeout: LEASE / 2 } });
        await worker.held;
        const rival = javaParty(await java(world), asked, world.name);
        expect(await rival.take(0)).toBe(false);
        await worker.kill();
        expect(await rival.take(PROMPTLY)).toBe(true);
      });
    }

    it('serves a mixed fair queue in order', async (world) => {
      const [jvm, client] = [await java(world), await world.client()];
      const partyOf = (letter) =>
        letter === 'J' ? javaParty(jvm, 'fair', world.name) : nodeParty(client, 'fair', world.name);
      const holder = partyOf('N');
      await holder.take(0);
      const served = [];
      const waiters = [];
      for (const [i, letter] of [...'NNJNJJNNJ'].entries()) {
        const party = partyOf(letter);
        waiters.push(party.take(60_000).then((taken) => (served.push(taken && i), party.give())));
        await world.untilQueued(i + 1);
      }
      await holder.give();
      await Promise.all(waiters);
      expect(served).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8]);
    });

    if (hasFencedLock) {
      it('issues one rising sequence of tokens', async (world) => {
        const [thread, lock] = [(await java(world)).thread(), (await world.client()).getFencedLock(world.name)];
        const tokens = [];
        for (let i = 0; i < 5; i++) {
          tokens.push(Number(await thread('fenced', world.name, 'lockAndGetToken')));
          await thread('fenced', world.name, 'unlock');
          tokens.push(await lock.withLock(({ token }) => token));
        }
        expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
        expect(Number(await thread('fenced', world.name, 'getToken'))).toBe(tokens.at(-1));
      });

      it('shares permit ids', async (world) => {
        const [thread, semaphore] = [
          (await java(world)).thread(),
          (await world.client()).getPermitExpirableSemaphore(world.name),
        ];
        await semaphore.trySetPermits(1);
        await thread('permit', world.name, 'release', `s:${await semaphore.acquire()}`);
        await semaphore.release(await thread('permit', world.name, 'acquire'));
        expect(await semaphore.availablePermits()).toBe(1);
      });
    }

    for (const order of ['JN', 'NJ']) {
      it(`keeps writers out until mixed readers have left, in the order ${order}`, async (world) => {
        const [jvm, client] = [await java(world), await world.client()];
        const partiesOf = (kind) =>
          [...order].map((letter) =>
            letter === 'J' ? javaParty(jvm, kind, world.name) : nodeParty(client, kind, world.name),
          );
        const [readers, writers] = [partiesOf('read'), partiesOf('write')];
        for (const reader of readers) expect(await reader.take(0)).toBe(true);
        for (const reader of readers) {
          for (const writer of writers) expect(await writer.take(0)).toBe(false);
          await reader.give();
        }
        expect(await writers[0].take(0)).toBe(true);
      });
    }

    it.serial('loses no update among two JVMs and two Node processes', async (world) => {
      const { address } = await world.deployment.options();
      await world.redis.set(`${world.name}-value`, 0);
      const jvms = [await java(world), await briefJava(world)];
      const inNode = times(2, () =>
        run(process.execPath, ['test/java/incrementer.mjs', address, world.name, '4', '500']),
      );
      await until(async () => (await world.redis.get(`${world.name}-value`)) !== '0');
      await Promise.all([inNode, ...jvms.map((jvm) => times(4, () => jvm.thread()('counter', world.name, 100)))]);
      expect(await world.redis.get(`${world.name}-value`)).toBe(String(2 * 4 * 500 + 2 * 4 * 100));
    });

    it.serial('is not starved by a hot Node process', async (world) => {
      const [thread, locks] = [(await java(world)).thread(), await world.service()];
      let [served, starved] = [0, 0];
      const hot = times(16, async () => {
        while (served < 20) await locks.withLock(world.name, nextTurn);
      });
      for (; served < 20; served++) {
        if ((await thread('plain', world.name, 'tryLock', 'l:3000', 'ms')) === 'true')
          await thread('plain', world.name, 'unlock');
        else starved++;
      }
      await hot;
      expect(starved).toBe(0);
    });

    it('is listed by the command line', async (world) => {
      await (await java(world)).thread()('write', world.name, 'lock');
      const { address } = await world.deployment.options();
      const { stdout } = await run(process.execPath, [
        'dist/esm/cli/main.js',
        'list',
        world.name,
        '--json',
        '--address',
        address,
      ]);
      expect(JSON.parse(stdout)).toMatchObject([{ kind: 'write', holders: [{ runtime: 'java' }] }]);
    });

    it("loads our YAML, and we load Java's own dump of it", async (world) => {
      const thread = (await java(world)).thread();
      const [a, b] = ['redis://a.example:6379', 'redis://b.example:6379'];
      const common = { password: '007 #x', clientName: 'shop', timeout: 900, connectTimeout: 800 };
      const dumpOf = async (options) =>
        Buffer.from(await thread('yaml', base64(Config.toYAML(options)), 'reload'), 'base64').toString();
      const blocks = {
        singleServerConfig: { address: a, database: 2 },
        sentinelServersConfig: { masterName: 'main', sentinelAddresses: [a, b] },
        clusterServersConfig: { nodeAddresses: [a, b] },
        masterSlaveServersConfig: { masterAddress: a, slaveAddresses: [b] },
        replicatedServersConfig: { nodeAddresses: [a, b] },
      };
      for (const [name, block] of Object.entries(blocks)) {
        const options = { [name]: { ...block, ...common }, lockWatchdogTimeout: 12_000 };
        expect(Config.fromYAML(await dumpOf(options))).toMatchObject(options);
      }
      if (!version.startsWith('4')) return;

      // Java loads the mapper but dumps it without its table, which must not pass for no mapping.
      const natMap = { 'a.example:1': 'b.example:2' };
      const dump = await dumpOf({ clusterServersConfig: { nodeAddresses: [a], natMap } });
      expect(dump).toContain('HostPortNatMapper');
      expect(() => Config.fromYAML(dump)).toThrow('must be a table of addresses');
    });
  });

  describe('on a cluster', () => excludesAndWakes(scenariosOn(startCluster), jvmsFor()));
});
