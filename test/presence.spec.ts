import { jest } from '@jest/globals';
import { readActivity } from '../lib/presence/records.js';
import { adminOf, startSingle } from './support/deployments.mjs';
import { leave, never, reportsIn, startRing } from './support/deadlocks.js';
import { elapse, gate, times, until } from './support/wait.mjs';
import { scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);
const keysOf = (world) => world.deployment.keys(`redisson_activity*${world.name}*`);

async function observer(world) {
  const { presence } = (await world.client()).engine.store;
  return () => readActivity(presence, world.name);
}

/** Options for a Redis user of the world's own. */
async function userWith(world, ...rules) {
  await adminOf(world.deployment.servers[0]).acl('SETUSER', world.name, 'on', '>secret', '+@all', ...rules);
  return { username: world.name, password: 'secret', keyPrefix: `${world.name}:` };
}

describe('a snapshot', () => {
  it('lists each lock that is held and each caller that waits, with its label and age', async (world) => {
    const client = await world.client();
    const { name } = world;
    const [lock, finish] = [client.getLock(name), gate()];
    const reenter = (label) => lock.withLock(() => finish.opened, { label });
    const call = lock.withLock(() => Promise.all([reenter('inside'), reenter('sibling')]), { label: 'outer' });
    await until(() => client.snapshot().waits.some(({ label }) => label === 'sibling'));
    const stranger = lock.withLock(() => undefined);
    await elapse(50);

    const { holds, waits } = client.snapshot();
    expect(holds).toEqual([{ name, kind: 'plain', label: 'outer', heldFor: expect.any(Number) }]);
    expect(holds[0].heldFor).toBeGreaterThan(40);
    expect(waits).toMatchObject([{ name, label: undefined }, { label: 'sibling' }]);
    expect(waits[0].waitedFor).toBeGreaterThan(40);
    finish.open();
    await Promise.all([call, stranger]);
    expect(client.snapshot()).toEqual({ holds: [], waits: [] });
  });
});

describe('presence', () => {
  it('shows a hold and its waiters after a second, and leaves nothing behind', async (world) => {
    const [locks, others, read] = [await world.service(), await world.service(), await observer(world)];
    const handle = await locks.lock(world.name, { label: 'holder' });
    const waiting = times(15, () => others.withLock(world.name, () => undefined, { label: 'waiter' }));
    const isWhole = ({ holds, waiters }) => holds.length > 0 && waiters.get('plain') === 15;
    await until(async () => isWhole(await read()));

    const { holds, waits } = await read();
    expect(holds).toMatchObject([{ label: 'holder', id: (await world.redis.hkeys(world.name))[0] }]);
    expect(holds[0].age).toBeGreaterThanOrEqual(999);
    expect(waits.map(({ label }) => label)).toEqual(Array(10).fill('waiter'));
    await handle.unlock();
    await waiting;
    await world.untilNothingRemains();
  });

  it('sends nothing for short holds, however long they keep a lock between them', async (world) => {
    const client = await world.client();
    const posts = [];
    client.engine.store.presence.post = async (...post) => posts.push(post);
    let longest = 0;
    for (const end = performance.now() + 2000; performance.now() < end;) {
      const since = performance.now();
      await times(3, () => client.getLock(world.name).withLock(() => elapse(2)));
      longest = Math.max(longest, performance.now() - since);
    }
    // A machine that stalls makes a hold long.
    if (longest < 1000) expect(posts).toEqual([]);
    await client.getLock(world.name).lock();
    await until(() => posts.length > 0);
  });

  it("drops a silent client's post within its lease, while another keeps the key", async (world) => {
    const [proxy, read] = [world.proxy(), await observer(world)];
    const doomed = await world.service({ proxy, lockWatchdogTimeout: 3000 });
    await doomed.lock(world.name, { kind: 'read', label: 'doomed' });
    await (await world.service()).lock(world.name, { kind: 'read', label: 'alive' });
    await until(async () => (await read()).holds.length === 2);
    proxy.refuse();
    await elapse(3100);
    expect((await read()).holds).toMatchObject([{ label: 'alive' }]);
    for (const key of await keysOf(world)) expect(await world.redis.pttl(key)).toBeGreaterThan(0);
  });

  it('is not undone by a post that comes late', async (world) => {
    const { presence } = (await world.client()).engine.store;
    for (const round of [10, 9])
      await presence.post('links', world.name, { author: 'a', round, text: `round ${round}`, timeToLive: 60_000 });
    expect(await presence.read('links', world.name)).toMatchObject([{ text: 'round 10' }]);
  });

  it('has a version that changes when a post comes, changes, goes or expires, and not for a repeat', async (world) => {
    const { presence } = (await world.client()).engine.store;
    const version = () => presence.version('links', world.name);
    let round = 0;
    async function changes(author, text, more = {}) {
      const before = await version();
      await presence.post('links', world.name, { author, round: ++round, text, timeToLive: 60_000, ...more });
      return (await version()) !== before;
    }
    expect(await version()).toBe('');
    expect([await changes('a', 'one'), await changes('a', 'two'), await changes('b', 'one')]).not.toContain(false);
    expect(await changes('a', 'two', { isRepeat: true })).toBe(false);
    expect(await changes('b', '')).toBe(true);
    const [live] = (await version()).split(' ');
    await changes('c', 'brief', { timeToLive: 50 });
    await until(async () => (await version()).startsWith(`${live} `));
    await changes('a', '');
    expect(await world.deployment.keys(`*${world.name}*`)).toEqual([]);
  });

  it('is not read again while nothing changes, even in a deadlock that has been reported', async (world) => {
    const [services, cycles] = [await times(2, () => world.service()), reportsIn(world)];
    const { presence } = world.clients[0].engine.store;
    const [reads, checks] = [jest.spyOn(presence, 'read'), jest.spyOn(presence, 'version')];
    startRing(services, [`${world.name}-a`, `${world.name}-b`]);
    await until(() => cycles.length > 0);
    const isQuiet = async () => {
      [reads, checks].forEach((spy) => spy.mockClear());
      await until(() => checks.mock.calls.length >= 6);
      return reads.mock.calls.length === 0;
    };
    await until(isQuiet);
  });

  it('fits the documented ACL, and is withdrawn at shutdown', async (world) => {
    const client = await world.client(await userWith(world, `~*${world.name}:*`, `&*${world.name}:*`));
    await client.getLock('a').lock();
    await until(async () => (await keysOf(world)).length === 2);
    await client.shutdown();
    await until(async () => (await keysOf(world)).length === 0, 5000);
  });

  it('disturbs no lock when Redis refuses it, and still finds a deadlock within the client', async (world) => {
    const prefix = `${world.name}:`;
    // Every key but redisson_activity and redisson_links.
    const patterns = [`~${prefix}*`, '~redisson_[^al]*', '~redisson_lo*', '&*'];
    const locks = await world.service(await userWith(world, ...patterns));
    const cycles = reportsIn(world);
    const handle = await locks.lock('steady');
    leave(locks.withLock('steady', never));
    startRing([locks], [`${world.name}-a`, `${world.name}-b`]);
    await until(() => cycles.length > 0);
    expect(await keysOf(world)).toEqual([]);
    await handle.unlock();
  });
});
