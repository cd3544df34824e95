import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { LockService } from '../lib/index.js';
import { Backoffs } from '../lib/redis/backoff.js';
import { startCluster, startSingle } from './support/deployments.mjs';
import { startFront } from './support/front.mjs';
import { answers } from './support/providers.mjs';
import { failureOf, times, until } from './support/wait.mjs';
import { scenariosOn, warnings } from './support/world.js';

const it = scenariosOn(startSingle);

async function frontWith(world, ...rules) {
  const front = await startFront({ route: () => world.deployment.servers[0].port, rules });
  world.cleanups.push(front.stop);
  return front;
}

describe('an error that the library does not know', () => {
  /** The next `left` scripts run, and their replies are replaced by a proxy's own error. */
  async function losingReplies(world) {
    const fault = { left: 0 };
    const sources = ({ name, args: [source, ...rest] }) => {
      if (name === 'evalsha') return { reply: new Error('NOSCRIPT') };
      if (name !== 'eval' || fault.left === 0) return undefined;
      fault.left--;
      return { args: [`(function() ${source} end)() return { err = 'ERR server connection close' }`, ...rest] };
    };
    return { fault, client: await world.client({ address: (await frontWith(world, sources)).url }) };
  }

  it('may follow a change of a count, which is made once', async (world) => {
    const { fault, client } = await losingReplies(world);
    const semaphore = client.getSemaphore(world.name);
    await semaphore.trySetPermits(5);
    for (const [change, left] of [
      [() => semaphore.acquire(), 4],
      [() => semaphore.release(), 5],
    ] as const) {
      fault.left = 1;
      await change();
      expect([fault.left, await semaphore.availablePermits()]).toEqual([0, left]);
    }
  });

  it('may follow a grant, which is handed back if the caller gives up', async (world) => {
    const { fault, client } = await losingReplies(world);
    const semaphore = client.getSemaphore(world.name);
    await semaphore.trySetPermits(1);
    fault.left = 2;
    expect((await failureOf(semaphore.tryAcquire())).message).toMatch(/is unavailable: ERR server connection close/);
    await until(async () => (await semaphore.availablePermits()) === 1);
  });

  it('may follow a batch of releases, none of which is then taken for a loss', async (world) => {
    const { fault, client } = await losingReplies(world);
    const handles = await times(5, (i) => client.getLock(`${world.name}${i}`).lock());
    fault.left = 4;
    await Promise.all(handles.map((handle) => handle.unlock()));
    expect([fault.left, await world.redis.keys(`${world.name}*`)]).toEqual([0, []]);
  });

  it('is an outage when it refuses a new connection', async (world) => {
    let refusals = 3;
    const login = ({ name }) =>
      name === 'auth' ? { reply: refusals-- > 0 ? new Error('ERR service is not available') : 'OK' } : undefined;
    const { url } = await frontWith(world, login);
    const client = await world.client({ address: url, password: 'token', lazyInitialization: true });
    expect(await client.getLock(world.name).withLock(() => refusals)).toBeLessThan(0);
  });

  it('does not turn the replica check off', async (world) => {
    let waits = 0;
    const wait = ({ name }) => (name === 'wait' ? { reply: ++waits < 3 ? new Error('ERR timeout') : 1 } : undefined);
    const front = await frontWith(world, wait, answers('role', undefined, ['master', 0, [['127.0.0.1', '1', '0']]]));
    const options = { masterSlaveServersConfig: { masterAddress: front.url } };
    const client = await world.client(options, { options: () => ({}) });
    expect(await client.getLock(world.name).withLock(() => waits)).toBe(3);
    expect(warnings.filter((line) => line.includes(`${front.port} does not allow WAIT`))).toEqual([]);
  });
});

it('a network that cuts the first greetings is an outage, and not a proxy to refuse', async (world) => {
  for (const isCut of [(name) => name === 'role', (name) => name !== 'ping']) {
    let isCutting = true;
    const front = await frontWith(world, ({ name }) => (isCut(name) && isCutting ? { hangUp: true } : undefined));
    const client = await world.client({ address: front.url, lazyInitialization: true });
    const entered = client.getLock(world.name).withLock(() => 'entered');
    await until(() => front.serverNames.length > 4);
    isCutting = false;
    expect(await entered).toBe('entered');
  }
});

it('a cut that happens to strike the question for such a proxy is an outage too', async (world) => {
  let wasAsked = false;
  const front = await frontWith(world, ({ name }) => {
    if (wasAsked || !['role', 'redisson_probe'].includes(name)) return undefined;
    wasAsked = name === 'redisson_probe';
    return { hangUp: true };
  });
  const client = await world.client({ address: front.url, lazyInitialization: true });
  expect(await client.getLock(world.name).withLock(() => 'entered')).toBe('entered');
  expect(wasAsked).toBe(true);
});

describe('a back-off', () => {
  const [read, acquire, release] = [{}, { grants: true }, {}];

  /** Three of each kind are asleep, and then the first of each has been woken to try. */
  async function probing() {
    const backoff = new Backoffs(undefined).of('master');
    const woken = [];
    const sleep = (kind, name) => backoff.sleep({ kind, name, slot: 0, retry: () => woken.push(name) });
    const first = new Promise((retry) => backoff.sleep({ kind: 'subscription', slot: 0, retry }));
    const cancels = [1, 2, 3].flatMap((i) => [sleep('wait', `wait ${i}`), sleep(release, `release ${i}`)]);
    await first;
    expect(woken.splice(0)).toEqual(['wait 1', 'release 1']);
    return (operation, lockName, reply) => {
      backoff.answered({ operation, lockName }, reply);
      cancels.forEach((cancel) => cancel());
      return woken;
    };
  }

  test.each([
    ['a read', read, 'other', 1, []],
    ["another name's refusal", acquire, 'other', [5], []],
    ['a grant', acquire, 'other', 0, ['wait 2', 'wait 3']],
    ['the refusal of the wait that tried', acquire, 'wait 1', [5], ['wait 2', 'wait 3']],
    ['a release', release, 'other', 0, ['release 2', 'release 3']],
  ])('is ended by %s only for its own kind', async (_, operation, name, reply, expected) => {
    expect((await probing())(operation, name, reply)).toEqual(expected);
  });
});

for (const [where, start] of Object.entries({ 'one server': startSingle, 'a cluster': startCluster })) {
  it.serial(`on ${where}, no socket or timer belongs to the request that needed it`, async (world) => {
    const deployment = await world.own(start());
    await deployment.onMasters((redis) => redis.acl('SETUSER', 'app', 'on', '>pw', '~*', '&*', '+@all'));
    const credentials = () => ({ username: 'app', password: 'pw', expiresAt: new Date(Date.now() + 600_000) });
    const options = { lazyInitialization: true, credentials };
    const [one, two] = await times(2, async () => new LockService(await world.client(options, deployment)));
    const request = new AsyncLocalStorage();
    const [blank, owned] = [new Set(), []];
    const init = (_, type) => {
      if (!['TCPWRAP', 'Timeout', 'Immediate'].includes(type)) return;
      const { stack } = new Error(type);
      if (!request.getStore()) blank.add(type);
      else if (type === 'TCPWRAP' || /lib\/redis\/|ioredis/.test(stack)) owned.push(stack);
    };
    const use = async () => {
      const held = await one.lock(world.name);
      expect(await two.tryLock(world.name, { waitTime: 50 })).toBeNull();
      await times(5, (i) => one.singleFlight(`${world.name}${i}`, () => i, { ttl: 1 }));
      await held.extend(2000);
      await held.unlock();
    };
    const hook = createHook({ init }).enable();
    world.cleanups.push(() => hook.disable());
    await request.run('first', use);
    await deployment.onMasters((redis) => redis.client('KILL', 'USER', 'app'));
    await request.run('second', use);
    expect([blank.size, owned]).toEqual([3, []]);
  });
}
