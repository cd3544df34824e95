// Single flight beside the first release that has it, as in a rolling deploy.
import * as current from '../../lib/index.js';
import { loadBuild } from '../../scripts/builds.mjs';
import { startSingle } from '../support/deployments.mjs';
import { elapse, failureOf, gate, until } from '../support/wait.mjs';
import { scenariosOn } from '../support/world.js';

const RELEASE = '0acadfc';
const LONG = { ttl: 60_000 };
const STALE = { ttl: 1, staleFor: 60_000 };
const scenario = scenariosOn(startSingle);

const never = () => Promise.reject(new Error('This call should not have loaded'));

async function serviceOf(world, build) {
  const library = build === RELEASE ? await loadBuild(RELEASE) : current;
  const client = await library.Redisson.create({ ...(await world.deployment.options()), shutdownTimeout: 0 });
  world.cleanups.push(() => client.shutdown());
  return new library.LockService(client);
}

/** Resolves once the load has begun. `finish` takes the rest of it. */
async function startLoad(locks, name, options) {
  const [began, end] = [gate(), gate()];
  const result = locks.singleFlight(name, () => (began.open(), end.opened.then((rest) => rest())), options);
  await began.opened;
  return { result, finish: end.open };
}

const untilWaiting = (locks) => until(() => locks.snapshot().waits.length === 1);

for (const builds of [
  [RELEASE, 'this code'],
  ['this code', RELEASE],
]) {
  const it = (title, body) =>
    scenario(`where ${builds[0]} loads, ${builds[1]} ${title}`, async (world) =>
      body(world.name, ...(await Promise.all(builds.map((build) => serviceOf(world, build))))),
    );

  it('serves the result', async (name, loader, other) => {
    for (const value of [{ id: 1 }, undefined]) {
      await other.forget(name);
      await loader.singleFlight(name, () => value, LONG);
      for (const options of [LONG, STALE]) expect(await other.singleFlight(name, never, options)).toEqual(value);
    }
  });

  it('waits for it, however short its ttl, and then loads anew', async (name, loader, other) => {
    const load = await startLoad(loader, name, { ttl: builds[0] === RELEASE ? 1 : 0 });
    const waiting = other.singleFlight(name, never, { ttl: 1 });
    await untilWaiting(other);
    load.finish(() => 'first');
    expect([await load.result, await waiting]).toEqual(['first', 'first']);
    await elapse(5);
    expect(await other.singleFlight(name, () => 'second', LONG)).toBe('second');
  });

  it('loads when that fails', async (name, loader, other) => {
    const load = await startLoad(loader, name, LONG);
    const waiting = other.singleFlight(name, () => 'second', LONG);
    await untilWaiting(other);
    load.finish(never);
    await failureOf(load.result);
    expect(await waiting).toBe('second');
  });

  it('refreshes the stale result', async (name, loader, other) => {
    await loader.singleFlight(name, () => 'old', STALE);
    await elapse(5);
    const refresh = await startLoad(other, name, LONG);
    expect([await refresh.result, await loader.singleFlight(name, never, STALE)]).toEqual(['old', 'old']);
    refresh.finish(() => 'new');
    await until(async () => (await loader.singleFlight(name, never, STALE)) === 'new');
  });

  it('overtakes the load with forget', async (name, loader, other) => {
    const load = await startLoad(loader, name, LONG);
    await other.forget(name);
    load.finish(() => 'old');
    expect(await load.result).toBe('old');
    expect(await other.singleFlight(name, () => 'new', LONG)).toBe('new');
    expect(await loader.singleFlight(name, never, LONG)).toBe('new');
  });
}
