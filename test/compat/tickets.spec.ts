// Tickets pass between this code and the first release that had them.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { cliOf, loadBuild } from '../../scripts/builds.mjs';
import { startSingle } from '../support/deployments.mjs';
import { scenariosOn } from '../support/world.js';

const RELEASE = '0acadfc';
const it = scenariosOn(startSingle);
const { LockService, Redisson } = await loadBuild(RELEASE);

for (const kind of ['plain', 'fenced']) {
  it(`a ${kind} lock's ticket goes from ${RELEASE} to this code and back, renewed and labelled`, async (world) => {
    const options = await world.deployment.options();
    const client = await Redisson.create({ ...options, shutdownTimeout: 0 });
    world.cleanups.push(() => client.shutdown());
    const [released, current] = [new LockService(client), await world.service()];
    const { name } = world;
    const handle = await released.lock(name, { kind });
    const theirs = await released.detach(handle, 60_000);
    expect(await current.renew(theirs, 600_000)).toEqual({ name, token: handle.token });
    expect(await world.redis.pttl(name)).toBeGreaterThan(60_000);

    const ours = await current.detach(await current.resume(theirs, { label: 'Ann' }), 60_000);
    await current.renew(ours, 600_000);
    expect(await released.tryLock(name, { kind })).toBeNull();
    const list = [cliOf(RELEASE), 'list', `*${name}*`, '--json', '--address', options.address];
    const { stdout } = await promisify(execFile)(process.execPath, list);
    expect(JSON.parse(stdout)).toMatchObject([{ name, holders: [{ detached: true }] }]);

    const resumed = await released.resume(ours);
    expect(resumed.token).toBe(handle.token);
    await expect(current.renew(ours, 600_000)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await released.detach(resumed, 60_000);
    expect((await current.inspect(name)).holders).toEqual([
      { id: expect.any(String), runtime: 'node', detached: true },
    ]);
  });
}
