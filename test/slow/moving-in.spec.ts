// The page "Coming from another Node library", beside the real packages. Each version is a process of its own.
import { once } from 'node:events';
import { killChild, spawnChild } from '../../scripts/redis-server.mjs';
import { startSingle } from '../support/deployments.mjs';
import { snippet } from '../support/snippets.mjs';
import { elapse, times, until } from '../support/wait.mjs';
import { scenariosOn } from '../support/world.js';

const it = scenariosOn(startSingle).serial;
/** Several of every library's retries. */
const WHILE_IT_RETRIES = 300;
const UPDATES = 30;

/** Resolves to a function that makes one update in the new process, and rejects with that call's error. */
async function start(world, version) {
  const child = spawnChild(process.execPath, ['test/support/mover.mjs', JSON.stringify(version)], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    env: { ...process.env, REDIS_URL: world.deployment.servers[0].url },
  });
  world.cleanups.push(() => killChild(child));
  const crash = once(child, 'exit').then(([code]) => Promise.reject(new Error(`It exited with ${code}`)));
  await Promise.race([once(child, 'message'), crash]);
  const calls = [];
  child.on('message', ({ call, error }) => (error ? calls[call].reject(new Error(error)) : calls[call].resolve()));
  return (id) => {
    child.send({ call: calls.length, id });
    return Promise.race([new Promise((resolve, reject) => calls.push({ resolve, reject })), crash]);
  };
}

/** The page's class, without what matches `removed`. */
function fromPage(exported, method, removed = undefined, library = undefined) {
  function edit(code) {
    if (removed) expect(code).toMatch(removed);
    return removed ? code.replace(removed, '') : code;
  }
  return { library, exported, method, file: snippet('moving-in.md', exported, edit) };
}

let ids = 0;

function newRecord({ redis }) {
  const id = String(++ids);
  const read = async (field) => Number(await redis.get(`test:${id}:${field}`));
  return {
    id,
    read,
    peak: async () => Math.max(...(await redis.smembers(`test:${id}:crowds`))),
    /** Has `holder` fill the limit and stall, and `rival` try meanwhile. Resolves to the rival's error, if any. */
    async standOff(holder, rival, limit = 1) {
      await redis.set(`test:${id}:stall`, 1);
      const holding = times(limit, () => holder(id));
      await until(async () => (await read('inside')) === limit);
      const trying = rival(id).catch((error) => error);
      await elapse(WHILE_IT_RETRIES);
      return { trying, finish: () => redis.del(`test:${id}:stall`).then(() => holding) };
    },
  };
}

/** Each waits for the other, which covers the deploy and its rollback. Then both work at once. */
async function expectToShare(world, versions, limit = 1) {
  for (const [holder, rival] of [versions, versions.toReversed()]) {
    const record = newRecord(world);
    const { trying, finish } = await record.standOff(holder, rival, limit);
    await finish();
    expect([await trying, await record.peak()]).toEqual([undefined, limit]);
  }

  const record = newRecord(world);
  const done = [0, 0];
  await times(6, async (i) => {
    while (Math.min(...done) < UPDATES) {
      await versions[i % 2](record.id);
      done[i % 2]++;
      await elapse(Math.random() * 40);
    }
  });
  expect(await record.peak()).toBeLessThanOrEqual(limit);
  if (limit === 1) expect(await record.read('value')).toBe(done[0] + done[1]);
}

async function expectNoExclusion(world, holder, rival, limit = 1) {
  const record = newRecord(world);
  const { trying, finish } = await record.standOff(holder, rival, limit);
  await until(async () => (await record.peak()) > limit);
  await Promise.all([finish(), trying]);
}

async function errorBeside(world, holder, rival) {
  const { trying, finish } = await newRecord(world).standOff(holder, rival);
  const error = await trying;
  await finish();
  return error.message;
}

describe('in one deploy', () => {
  const withoutPrefix = () => fromPage('OrderService', 'pay', /(?<=`)mutex:/);

  it('from SET NX PX and from redlock', async (world) => {
    const libraries = ['SET NX PX', 'redlock 4', 'redlock 5'];
    const [ours, ...theirs] = await Promise.all(
      [withoutPrefix(), ...libraries.map((library) => ({ library }))].map((version) => start(world, version)),
    );
    await Promise.all(theirs.map((old) => expectToShare(world, [old, ours])));
  });

  it("from redis-semaphore's Mutex, but only with its key and the option", async (world) => {
    const [old, ours, misnamed, unprepared] = await Promise.all(
      [
        { library: 'redis-semaphore' },
        fromPage('OrderService', 'pay'),
        withoutPrefix(),
        fromPage('OrderService', 'pay', /waitForStringLocks: true/),
      ].map((version) => start(world, version)),
    );
    await expectToShare(world, [old, ours]);
    await expectNoExclusion(world, old, misnamed);
    expect(await errorBeside(world, old, unprepared)).toContain('waitForStringLocks');
  });
});

describe('in two deploys', () => {
  async function expectTwoSteps(world, versions, limit) {
    const [first, both, last] = await Promise.all(versions.map((version) => start(world, version)));
    await expectToShare(world, [first, both], limit);
    await expectToShare(world, [both, last], limit);
    await expectNoExclusion(world, first, last, limit);
    return first;
  }

  it('from murlock, which cannot wait for our key', async (world) => {
    const versions = [/@WithLock.*/, undefined, /@MurLock.*/].map((removed) =>
      fromPage('PaymentService', 'pay', removed, 'murlock'),
    );
    const murlock = await expectTwoSteps(world, versions, 1);
    const locks = await world.service();
    await locks.withLock('PaymentService:pay:7', () => expect(murlock('7')).rejects.toThrow('WRONGTYPE'));
  });

  it("from redis-semaphore's Semaphore", async (world) => {
    const versions = [/@WithPermit.*/, undefined, /^.*semaphore[ .].*/gm].map((removed) =>
      fromPage('PdfService', 'print', removed),
    );
    await expectTwoSteps(world, versions, 2);
  });
});
