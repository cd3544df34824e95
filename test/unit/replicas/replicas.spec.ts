import { Capabilities } from '../../../lib/redis/capabilities.js';
import { Failure } from '../../../lib/redis/failures.js';
import { ReplicaChecks } from '../../../lib/redis/replicas.js';
import { virtualTest as it } from '../../support/virtual-time.mjs';
import { nextTurn } from '../../support/wait.mjs';
import { openRequest } from '../claims.js';
import { isPending } from '../core.js';

const ALONE = ['master', 0, []];
const REPLICATED = ['master', 0, [['127.0.0.1', '6380', '0']]];
const REPLICA = ['slave'];

const refuse = () => Promise.reject(new Failure('refused', 'ERR unknown command'));

/** A connection that found `replicas` as it opened. Each `WAIT` stays open, and `server.role` answers `ROLE`. */
function connect({ replicas = 1, role = REPLICATED as unknown, hasWait = true } = {}) {
  const server = { role, waits: [], commands: [] };
  const redis = {
    wait(...args) {
      server.commands.push('wait');
      if (!hasWait) return refuse();
      server.waits.push(openRequest({ args }));
      return server.waits.at(-1).reply;
    },
    role: () => (server.commands.push('role'), server.role ? Promise.resolve(server.role) : refuse()),
    info: refuse,
  };
  const capabilities = new Capabilities();
  if (replicas !== null) capabilities.replication = { isMaster: true, replicas };
  return { server, connection: { capabilities, request: (send) => send(redis) } as never };
}

function checking({ requiresReplicaCheck = false, ...how } = {}) {
  const warnings = [];
  const log = { warn: (line) => warnings.push(line) } as never;
  const checks = new ReplicaChecks({ address: 'redis:6379', slavesSyncTimeout: 700, requiresReplicaCheck }, log);
  const { server, connection } = connect(how);
  return { checks, server, warnings, follow: () => checks.follow(connection) };
}

describe('the replica check', () => {
  it('P13: sends its WAIT at once, and confirms when one replica has the writes', async () => {
    const { follow, server } = checking();
    const confirmation = follow();
    expect(server.waits.map(({ args }) => args)).toEqual([[1, 700]]);
    await server.waits[0].answer(1);
    expect([await confirmation, server.commands]).toEqual([true, ['wait']]);
  });

  it('P13: does not let a WAIT that is already running vouch for a later write', async () => {
    const { follow, server } = checking();
    const [first, second, third] = [follow(), follow(), follow()];
    expect(server.waits).toHaveLength(1);
    await server.waits[0].answer(1);
    expect([await first, await isPending(second), await isPending(third)]).toEqual([true, true, true]);

    const fourth = follow();
    await server.waits[1].answer(0);
    expect([await second, await third, await isPending(fourth)]).toEqual([false, false, true]);
    await server.waits[2].answer(1);
    expect([await fourth, server.waits.length]).toEqual([true, 3]);
  });

  it('gives a failure as its answer, and checks again at once', async () => {
    const { follow, server } = checking();
    const failure = new Failure('dropped', 'Connection is closed');
    const first = follow();
    await server.waits[0].fail(failure);
    expect(await first).toBe(failure);
    void follow();
    expect(server.waits).toHaveLength(2);
  });

  it('P13: checks each connection by itself', async () => {
    const { checks, follow, server } = checking();
    const other = connect();
    void follow();
    void checks.follow(other.connection);
    expect([server.waits.length, other.server.waits.length]).toEqual([1, 1]);
  });

  it('P13: with no copy, confirms only on a master that says it has no replica online', async () => {
    const answers = [];
    for (const role of [ALONE, REPLICATED, REPLICA, null]) {
      const { follow, server } = checking({ role });
      const confirmation = follow();
      await server.waits[0].answer(0);
      answers.push(await confirmation);
    }
    expect(answers).toEqual([true, false, false, false]);
  });

  it('P13: sends no WAIT to a master that stands alone, but notices when it gets a replica', async () => {
    const { follow, server } = checking({ replicas: 0, role: ALONE });
    expect([await follow(), await follow(), server.commands]).toEqual([true, true, ['role', 'role']]);
    server.role = REPLICATED;
    const confirmation = follow();
    await nextTurn();
    await server.waits[0].answer(0);
    expect(await confirmation).toBe(false);
    void follow();
    expect(server.waits).toHaveLength(2);
  });

  it('P13: takes a server that would not say to have replicas', async () => {
    const { follow, server } = checking({ replicas: null, role: null });
    void follow();
    expect(server.commands).toEqual(['wait']);
  });
});

describe('a server with no WAIT', () => {
  it('draws one warning, and is not asked again', async () => {
    const { checks, follow, warnings } = checking({ hasWait: false });
    expect(await Promise.all([follow(), follow()])).toEqual([true, true]);
    expect(follow()).toBeUndefined();
    expect(warnings).toEqual([expect.stringMatching(/redis:6379 does not allow WAIT.*Set checkLockSyncedSlaves/)]);

    const other = connect();
    void checks.follow(other.connection);
    expect(other.server.waits).toHaveLength(1);
  });

  it('P13: is refused every time if the check was asked for', async () => {
    const { follow, warnings } = checking({ hasWait: false, requiresReplicaCheck: true });
    expect([await follow(), await follow()]).toEqual([expect.any(Failure), expect.any(Failure)]);
    expect(warnings).toEqual([]);
  });

  it('needs none while it stands alone', async () => {
    const { follow, warnings } = checking({ hasWait: false, role: ALONE, requiresReplicaCheck: true });
    expect([await follow(), warnings]).toEqual([true, []]);
  });
});
