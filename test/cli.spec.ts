import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Config, LockService } from '../lib/index.js';
import { killChild } from '../scripts/redis-server.mjs';
import { cli, launch } from './support/cli.mjs';
import { leave, never } from './support/deadlocks.js';
import { startCluster, startSingle } from './support/deployments.mjs';
import { until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);
const JAVA = '7f3c0a52-1b9e-4c6d-8a10-5e2f9d4b6c31:42';

async function setUp(world) {
  const keyPrefix = `${world.name}[*]:`;
  const where = ['--address', world.deployment.servers[0].url, '--prefix', keyPrefix];
  return {
    keyPrefix,
    where,
    locks: await world.service({ keyPrefix }),
    run: (args, input = '') => cli([...args, ...where], input),
  };
}

describe('the command line', () => {
  it("lists locks of every kind, Java's too, and nothing else", async (world) => {
    const { keyPrefix, locks, run } = await setUp(world);
    for (const kind of ['plain', 'fair', 'fenced', 'read', 'write']) await locks.lock(kind, { kind });
    await locks.lock('read', { kind: 'read' });
    await locks.lock('evil\x1b[2J\n\u009b');
    locks.lock('fair', { kind: 'fair' }).catch(() => undefined);
    await until(() => world.redis.llen(`redisson_lock_queue:{${keyPrefix}fair}`));
    await world.redis
      .multi()
      .hset(`${keyPrefix}java`, JAVA, 2)
      .hset(`${keyPrefix}data`, 'views', 5)
      .set(`${keyPrefix}text`, 'a')
      .exec();

    const reports = JSON.parse((await run(['list', '--json'])).stdout);
    expect(
      reports.map(
        ({ kind, holders, queueLength }) =>
          `${kind} ${holders.map(({ pid, runtime }) => pid ?? runtime)} ${queueLength}`,
      ),
    ).toEqual(
      ['lock PID 0', 'fair PID 1', 'fenced PID 0', 'lock java 0', 'lock PID 0', 'read PID,PID 0', 'write PID 0'].map(
        (line) => line.replaceAll('PID', process.pid),
      ),
    );
    const { stdout, code } = await run(['list', '[ej]*']);
    expect([
      code,
      ...stdout
        .trimEnd()
        .split('\n')
        .map((line) => line.split(/ {2,}/).slice(0, 3)),
    ]).toEqual([
      0,
      ['NAME', 'KIND', 'HOLDER'],
      [String.raw`evil\u001b[2J\u000a\u009b`, 'lock', expect.stringContaining(`pid ${process.pid}`)],
      ['java', 'lock', `java ${JAVA}`],
    ]);
    expect((await run(['inspect', 'fair'])).stdout).toMatch(/Queue +1\n +1 +\S+ pid \d+/);
  });

  it('unlocks after asking, wakes waiters, and refuses what is not a lock', async (world) => {
    const { keyPrefix, locks, run } = await setUp(world);
    await (await world.service({ keyPrefix })).lock('a');
    const waiting = locks.lock('a');
    for (const answer of ['n\n', ''])
      expect(await run(['unlock', 'a'], answer)).toMatchObject({
        code: 5,
        stdout: expect.stringContaining(`pid ${process.pid}`),
      });
    expect(await run(['unlock', 'a'], 'y\n')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Unlocked "a"'),
    });
    await (await waiting).unlock();
    expect([(await run(['unlock', 'a', '--yes'])).code, (await run(['inspect', 'a'])).code]).toEqual([1, 1]);

    await world.redis.hset(`${keyPrefix}data`, 'views', 5);
    expect(await run(['unlock', 'data', '--yes'])).toMatchObject({
      code: 4,
      stderr: expect.stringContaining('not a lock'),
    });
    expect(await world.redis.hget(`${keyPrefix}data`, 'views')).toBe('5');
  });

  it("shows a long hold's age and label, and its waiters, with users' text escaped", async (world) => {
    const { keyPrefix, locks, run } = await setUp(world);
    const label = 'Orders.place\x1b[2J\n';
    await locks.lock('a', { kind: 'write', label });
    for (const kind of ['read', 'write']) leave(locks.lock('a', { kind, label }));
    const report = await until(async () => {
      // With no prefix given, so the name is the whole key.
      const { stdout } = await cli([
        'inspect',
        `${keyPrefix}a`,
        '--json',
        '--address',
        world.deployment.servers[0].url,
      ]);
      return JSON.parse(stdout).waiters === 2 && JSON.parse(stdout);
    });
    expect(report).toMatchObject({ holders: [{ label, pid: process.pid }], waiting: [{ label }, { label }] });
    expect(report.holders[0].heldFor).toBeGreaterThanOrEqual(999);

    const [listed, inspected] = await Promise.all([run(['list']), run(['inspect', 'a'])]);
    const [columns, row] = listed.stdout.split('\n').map((line) => line.split(/ {2,}/));
    expect(columns).toEqual(['NAME', 'KIND', 'HOLDER', 'TTL', 'QUEUE', 'AGE', 'WAITERS', 'LABEL', 'TRACE']);
    expect(row.slice(5)).toEqual([
      expect.stringMatching(/^\d+\.\d s$/),
      '2',
      String.raw`Orders.place\u001b[2J\u000a`,
      '-',
    ]);
    expect(inspected.stdout).toMatch(/Held for +\d.*\n +Label +Orders\.place[^]*Waiters +2\n +\S+ pid \d+, for/);
    expect(inspected.stdout).not.toContain('\x1b');
  });

  it('lists permits, frees the one that is picked, and leaves look-alikes unread', async (world) => {
    const { keyPrefix, locks, run } = await setUp(world);
    const entered = [];
    for (const label of ['stuck', 'healthy', 'next'])
      leave(locks.withPermit('pool', () => (entered.push(label), never()), { permits: 2, label }));
    await world.redis.multi().set(`${keyPrefix}data`, 1).zadd(`{${keyPrefix}data}:timeout`, 9e12, 'secret').exec();
    await until(() => world.redis.exists(`redisson_activity:{${keyPrefix}pool}`));
    const reports = await until(async () => {
      const listed = JSON.parse((await run(['list', '--json'])).stdout);
      return listed[0].waiters === 1 && listed[0].holders.every(({ label }) => label) && listed;
    });
    expect(reports).toMatchObject([{ name: 'pool', kind: 'permit', holders: [{ pid: process.pid }, {}] }]);

    const [stuck, healthy] = ['stuck', 'healthy'].map((label) =>
      reports[0].holders.find((each) => each.label === label),
    );
    expect((await run(['unlock', 'pool', '--holder', 'nobody', '--yes'])).code).toBe(1);
    expect((await run(['unlock', 'pool', '--holder', stuck.id, '--yes'])).code).toBe(0);
    await until(() => entered.includes('next'));
    const held = await world.redis.zrangeBuffer(`{${keyPrefix}pool}:timeout`, 0, -1);
    expect(held.map((id) => id.toString('hex'))).toContain(healthy.id);
  });

  it('shows a detached lock and a slow load as such', async (world) => {
    const { keyPrefix, locks, run } = await setUp(world);
    await locks.detach(await locks.lock('page'), 60_000);
    await world.redis.set(`${keyPrefix}catalog`, 'the key of the same name is not the load');
    for (let i = 0; i < 3; i++) leave(locks.singleFlight('catalog', never, { ttl: 1000, label: 'Catalog.get' }));
    await until(() => world.redis.exists(`redisson_activity:{${keyPrefix}catalog}`));
    await until(async () =>
      /^catalog +flight .* 2 +Catalog\.get +-\npage +lock +detached /m.test((await run(['list'])).stdout),
    );
    expect((await run(['unlock', 'catalog', '--yes'])).code).toBe(4);
    expect((await run(['unlock', 'page', '--yes'])).code).toBe(0);
  });

  it('shows who waits for a detached lock and nothing of its ticket, and lets them in by unlocking', async (world) => {
    const { keyPrefix, locks, run } = await setUp(world);
    const handle = await locks.lock('page', { kind: 'fenced' });
    const ticket = await locks.detach(handle, 600_000);
    const waiting = locks.lock('page', { kind: 'fenced', label: 'Editor.open' });
    await until(() => world.redis.exists(`redisson_activity:{${keyPrefix}page}`));

    const { code, stdout } = await run(['unlock', 'page', '--yes', '--json']);
    expect(code).toBe(0);
    expect(stdout).not.toContain(ticket.split('.')[1]);
    expect(JSON.parse(stdout)).toMatchObject({
      holders: [{ detached: true }],
      token: handle.token,
      waiting: [{ label: 'Editor.open' }],
    });
    expect((await waiting).token).toBeGreaterThan(handle.token);
    await expect(locks.resume(ticket)).rejects.toMatchObject({ code: 'LOCK_LOST' });
  });

  it('shows a leader and its follower, and ends the term by unlocking', async (world) => {
    const { keyPrefix, locks, run } = await setUp(world);
    const leader = locks.elect('relay', () => undefined, { label: 'first', watchdogTimeout: 6000 });
    await until(() => leader.isLeader);
    const follower = (await world.service({ keyPrefix })).elect('relay', () => undefined, { label: 'second' });
    await until(async () => (await world.redis.zcard(`redisson_activity_expiry:{${keyPrefix}relay}`)) === 2);

    expect(JSON.parse((await run(['unlock', 'relay', '--yes', '--json'])).stdout)).toMatchObject({
      kind: 'fenced',
      holders: [{ label: 'first', pid: process.pid }],
      waiting: [{ label: 'second' }],
      unlocked: true,
    });
    await until(() => follower.isLeader);
    await until(() => !leader.isLeader);
  });

  it('watches', async (world) => {
    const { where, locks } = await setUp(world);
    const watcher = launch(['watch', '--json', ...where]);
    world.cleanups.push(() => killChild(watcher.child));
    await until(() => watcher.stdout === '[]\n', 30_000);
    await locks.withLock('a', () => until(() => watcher.stdout.includes('"name":"a"')));
    await until(() => watcher.stdout.endsWith('[]\n'));
  });

  it('works on a cluster, from a config file, without KEYS', async (world) => {
    const cluster = await world.own(startCluster({ config: ['rename-command KEYS ""'] }));
    const file = join(cluster.servers[0].folder, 'redisson.yaml');
    writeFileSync(file, Config.toYAML(await cluster.options()));
    const locks = new LockService(await world.client({}, cluster));
    await locks.lock(['a', 'b', 'c'], { kind: 'write' });
    await cluster.redis.hset('odd{name', 'a', 1);
    expect(JSON.parse((await cli(['unlock', 'b', '-y', '--json', '--config', file])).stdout)).toMatchObject({
      kind: 'write',
      unlocked: true,
    });
    expect(JSON.parse((await cli(['list', '--json', '--config', file])).stdout).map(({ name }) => name)).toEqual([
      'a',
      'c',
    ]);
  });

  it('takes the address from the environment, unless a flag gives one, and prints what the service gives', async (world) => {
    const { keyPrefix, locks } = await setUp(world);
    await locks.detach(await locks.lock('page', { kind: 'fenced', label: 'Ann' }), 60_000);
    const { url, folder } = world.deployment.servers[0];
    const file = join(folder, `${world.name}.yaml`);
    writeFileSync(file, Config.toYAML({ address: url }));
    const inspect = (address, ...flags) =>
      cli(['inspect', 'page', '--json', '--prefix', keyPrefix, ...flags], '', { NESTJS_REDISSON_ADDRESS: address });
    const junk = 'ftp://:hunter2@127.0.0.1';
    const [refused, ...runs] = await Promise.all([
      inspect(junk),
      inspect(url),
      inspect(junk, '--address', url),
      inspect(junk, '--config', file),
    ]);
    const report = { ...(await locks.inspect('page')), ttl: expect.any(Number) };
    expect(runs.map(({ stdout }) => JSON.parse(stdout))).toEqual([report, report, report]);
    expect(refused).toMatchObject({ code: 2, stderr: expect.not.stringContaining('hunter2') });
  });

  it('has an exit code for each kind of trouble', async (world) => {
    const proxy = world.proxy();
    proxy.refuse();
    const { address } = await world.deployment.options(proxy);
    const down = ['--address', address.replace('//', '//:hunter2@')];
    const runs = await Promise.all(
      [
        ['--help'],
        down,
        ['lsit', ...down],
        ['list', '--adress'],
        ['list', '--config', 'none.yaml'],
        ['inspect', ...down],
        ['list', ...down],
      ].map((args) => cli(args)),
    );
    expect(runs.map(({ code }) => code)).toEqual([0, 2, 2, 2, 2, 2, 3]);
    expect(runs.map(({ stderr }) => stderr).join()).not.toMatch(/hunter2|\n\s+at /);
  });
});
