import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { LockService } from '../lib/index.js';
import { cli } from './support/cli.mjs';
import { startCluster, startSingle } from './support/deployments.mjs';
import { gate, times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn();

const [, documented] = /^ACL SETUSER shop on >PASSWORD\s([^`]+)/m.exec(readFileSync('docs/configuration.md', 'utf8'));
const ACLS = {
  'the documented ACL': documented.trim().split(/\s+/),
  'the ACL of earlier releases': ['~*shop:*', 'resetchannels', '&*shop:*', '+@all'],
};

/** Each feature, with a second process waiting wherever one can. */
async function useEverything(world, deployment, options) {
  const [one, two] = await times(2, () => world.client(options, deployment));
  const [mine, theirs] = [new LockService(one), new LockService(two)];
  const untilHeard = (name) => until(async () => (await deployment.channels(`*shop:${name}*`)).length > 0);
  const contend = async (name, take) => {
    let waiting;
    await take(mine, async (handle) => {
      waiting = take(theirs, () => name);
      await Promise.all([untilHeard(name), handle.extend(60_000)]);
      await until(async () => (await deployment.keys(`redisson_*activity*shop:${name}*`)).length > 0);
    });
    expect(await waiting).toBe(name);
  };
  const kinds = ['plain', 'fair', 'fenced', 'write'].map((kind) =>
    contend(kind, (locks, body) => locks.withLock(kind, body, { kind })),
  );
  await Promise.all([...kinds, contend('pool', (locks, body) => locks.withPermit('pool', body, { permits: 1 }))]);
  await mine.withLock('read', () => theirs.withLock('read', () => undefined, { kind: 'read' }), { kind: 'read' });
  await (await theirs.resume(await mine.detach(await mine.lock('ticket'), 60_000))).unlock();
  await mine.lock('forced');
  expect(await two.getLock('forced').forceUnlock()).toBe(true);

  for (const semaphore of [one.getSemaphore('semaphore'), one.getPermitExpirableSemaphore('expirable')]) {
    await semaphore.trySetPermits(1);
    await semaphore.acquire();
    await semaphore.addPermits(2);
    expect(await semaphore.availablePermits()).toBe(2);
    await semaphore.delete();
  }
  await one.getCountDownLatch('latch').trySetCount(1);
  const opened = two.getCountDownLatch('latch').await();
  await untilHeard('latch');
  await one.getCountDownLatch('latch').countDown();
  await opened;

  const ask = (i) => mine.singleFlight(`{shop:result}${i}`, () => i, { ttl: 60_000 });
  for (let round = 0; round < 2; round++) expect([await ask(0), ...(await times(3, ask))]).toEqual([0, 0, 1, 2]);
  await theirs.forget('{shop:result}0');
  const led = gate();
  mine.elect('leader', led.open);
  await led.opened;
}

for (const [title, rules] of Object.entries(ACLS)) {
  for (const [where, start] of Object.entries({ 'one server': startSingle, 'a cluster': startCluster })) {
    it(`${title} refuses nothing on ${where}`, async (world) => {
      const deployment = await world.own(start());
      await deployment.onMasters((redis) => redis.acl('SETUSER', 'shop', 'on', '>pw', ...rules));
      const login = { username: 'shop', password: 'pw', keyPrefix: 'shop:' };
      await useEverything(world, deployment, { ...login, checkLockSyncedSlaves: true });
      if (start === startSingle) {
        const address = deployment.servers[0].url.replace('//', '//shop:pw@');
        await world.clients[0].getLock('listed').lock();
        expect((await cli(['list', '--address', address, '--prefix', 'shop:'])).stdout).toContain('listed');
      }
      expect(await deployment.onMasters((redis) => redis.acl('LOG'))).toEqual([]);
    });
  }
}

it('the documented ACL has every command that a script names, and none that is dangerous', async (world) => {
  const { redis } = await world.own(startSingle());
  const allowed = new Set();
  for (const rule of ACLS['the documented ACL'].filter((each) => /^[+-]/.test(each))) {
    const commands = rule[1] === '@' ? await redis.acl('CAT', rule.slice(2)) : [rule.slice(1)];
    for (const command of commands) allowed[rule[0] === '+' ? 'add' : 'delete'](command);
  }
  const names = new Set([...allowed].map((command: string) => command.split('|')[0]));
  const used = readdirSync('lib', { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => [
      ...readFileSync(join('lib', file), 'utf8').matchAll(/(?<!\w\.)\b(?:redis\.p?call|call|try)\('([a-z]+)'/g),
    ])
    // Redis 6 does not list SPUBLISH, which is in the category of PUBLISH.
    .map(([, command]) => command.replace('spublish', 'publish'));
  expect(used).toEqual(expect.arrayContaining(['hset', 'publish']));
  expect(used.filter((command) => !names.has(command))).toEqual([]);
  expect(['flushall', 'keys', 'config', 'sort'].filter((command) => names.has(command))).toEqual([]);
});
