// The queue of processes, with real processes.
import { once } from 'node:events';
import { killChild, spawnChild } from '../../scripts/redis-server.mjs';
import { queueOf, untilInQueue } from '../contracts/turns.js';
import { startCluster, startSingle } from '../support/deployments.mjs';
import { times, until } from '../support/wait.mjs';
import { scenariosOn } from '../support/world.js';

/** A process that takes the lock again and again, and notes its `id` in a list each time. */
async function taker(world, id, { proxy = undefined, ...task } = {}) {
  const argument = JSON.stringify({ id, name: world.name, options: await world.deployment.options(proxy), ...task });
  const child = spawnChild(process.execPath, ['test/support/taker.mjs', argument], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  world.cleanups.push(() => killChild(child));
  const log = (world.log ??= []);
  await once(child, 'message');
  child.on('message', ([token]) => log.push({ id, token }));
  return child;
}

/** Who had the lock, in the order of their tokens. */
const history = ({ log }) => log.toSorted((a, b) => a.token - b.token).map(({ id }) => id);
const turnsOf = (world, id) => history(world).filter((each) => each === id).length;

const untilSubscribed = (world, clients) =>
  until(async () => {
    const entries = await world.redis.zrange(`redisson_turns:{${world.name}}`, 0, -1, 'WITHSCORES');
    return entries.filter((entry) => entry.endsWith('.5')).length === clients;
  });

for (const [where, start] of Object.entries({ 'one server': startSingle, 'a cluster': startCluster })) {
  describe(`processes on ${where}`, () => {
    const it = scenariosOn(start).serial;

    it('go round in order, a far one too', async (world) => {
      const proxy = world.proxy();
      proxy.replyDelay = 30;
      const held = await (await world.client()).getFencedLock(world.name).lock();
      for (const id of [0, 1, 2, 3]) {
        await taker(world, id, { callers: 2, proxy: id === 2 ? proxy : undefined });
        await untilSubscribed(world, id + 1);
      }
      await held.unlock();
      await until(() => world.log.length >= 44);
      expect(history(world).slice(0, 40)).toEqual(Array.from({ length: 40 }, (_, i) => i % 4));
    });

    it('pass over a killed waiter at once, and a frozen one after one turn', async (world) => {
      const client = await world.client();
      const lock = client.getFencedLock(world.name);
      const held = await (await world.client()).getFencedLock(world.name).lock();
      const killed = await taker(world, 'killed');
      await untilSubscribed(world, 1);
      const frozen = await taker(world, 'frozen');
      await untilSubscribed(world, 2);
      const waiting = lock.tryLock({ waitTime: 10_000 });
      await untilInQueue(world, 3);
      await world.stopPolling(client);
      const [killedId, frozenId] = await queueOf(world);

      frozen.kill('SIGSTOP');
      await killChild(killed);
      await until(async () => (await world.deployment.channels(`*${killedId}`)).length === 0);
      const called = [];
      const spy = world.redis.duplicate();
      world.cleanups.push(() => spy.disconnect());
      await spy
        .on('pmessage', (_, channel, text) => text === 'turn' && called.push(channel.split('}:')[1]))
        .psubscribe(`*${world.name}*`);
      await held.unlock();
      const handle = await waiting;
      expect(handle).not.toBeNull();
      await until(() => called.length > 0);
      expect(called).toEqual([frozenId]);
      expect(await queueOf(world)).toEqual([]);

      await handle.unlock();
      frozen.kill('SIGCONT');
      await until(() => turnsOf(world, 'frozen') > 0);
    });
  });
}

describe('processes on a server that refuses pub/sub', () => {
  const it = scenariosOn(() => startSingle(['user default on nopass ~* &* +@all -@pubsub'])).serial;

  /** A client that has found out that it cannot listen, and its lock, which another holds. */
  async function deafWaiter(world) {
    await (await world.client()).getLock(world.name).lock({ leaseTime: 60_000 });
    const client = await world.client();
    await client.engine.monitor.stop();
    client.engine.coordinator.pollInterval = Infinity;
    const lock = client.getLock(world.name);
    await until(async () => (await lock.tryLock({ waitTime: 50 }), !client.engine.store.transport.canListen));
    await untilInQueue(world, 0);
    return lock;
  }

  it('take a place, and look often enough to catch a turn of the usual length', async (world) => {
    const lock = await deafWaiter(world);
    const waiting = lock.withLock(() => 'entered');
    await untilInQueue(world, 1);
    const [, place] = await world.redis.zrange(`redisson_turns:{${world.name}}`, 0, 0, 'WITHSCORES');
    // A quarter would mark it as slow, and if it died the lock would lie unused for a second.
    expect(place).toBe('0');
    await world.redis.del(world.name);
    expect(await waiting).toBe('entered');
  });

  it('each get their turns', async (world) => {
    await times(3, (id) => taker(world, id, { callers: 4, work: 50 }));
    world.log.length = 0;
    await until(() => [0, 1, 2].every((id) => turnsOf(world, id) >= 3), 60_000);
    expect(new Set(world.log.map(({ token }) => token)).size).toBe(world.log.length);
  });
});

describe('a client that came too late for its turn', () => {
  const it = scenariosOn(startSingle);

  it('gets a longer one next time', async (world) => {
    const [near, far] = await times(2, async () => (await world.client()).engine.store.lock('plain', world.name));
    const turn = `redisson_turn:{${world.name}}`;
    const waiter = far.newClaim(far.newPlace({ count: 1, attemptsInFlight: 0, wake: () => undefined }));
    const lengthOfNextTurn = async () => {
      const holder = near.newClaim();
      await holder.attempt(30_000, false);
      await waiter.attempt(30_000, true);
      await holder.release(0);
      const timeLeft = await world.redis.pttl(turn);
      await until(async () => !(await world.redis.exists(turn)));
      return timeLeft;
    };
    expect(await lengthOfNextTurn()).toBeLessThanOrEqual(250);
    // A busy machine can be slow to look.
    await until(async () => (await lengthOfNextTurn()) > 250);
  });
});

describe('a lone caller', () => {
  const it = scenariosOn(startSingle);

  for (const [command, pauses] of [
    ['psubscribe', false],
    ['subscribe', true],
  ]) {
    it(`${pauses ? 'lets' : 'does not let'} a client that has sent ${command} go first`, async (world) => {
      const spy = world.redis.duplicate();
      world.cleanups.push(() => spy.disconnect());
      await spy[command](`redisson_lock__channel:{${world.name}}`);
      const claim = (await world.client()).engine.store.lock('plain', world.name).newClaim();
      await claim.attempt(10_000, true);
      expect(await claim.release(0)).toEqual({ held: true, listeners: Number(pauses) });
    });
  }
});
