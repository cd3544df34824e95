import { settingsOf } from '../lib/config/settings.js';
import { ConfigError } from '../lib/index.js';
import { Failure } from '../lib/redis/failures.js';
import { RedisTransport } from '../lib/redis/transport.js';
import { startCluster, startSingle } from './support/deployments.mjs';
import { startFront } from './support/front.mjs';
import { answers, ENVOY, oneNodeCluster, PROVIDERS, startProvider, TWEMPROXY, without } from './support/providers.mjs';
import { failureOf, times, until } from './support/wait.mjs';
import { recorder, scenariosOn } from './support/world.js';

const it = scenariosOn(startSingle);

/** The shared server, under `rules`. */
async function behind(world, ...rules) {
  const front = await startFront({ route: () => world.deployment.servers[0].port, rules });
  world.cleanups.push(front.stop);
  return { address: front.url };
}

function capabilitiesOfMasters(world, options) {
  const transport = new RedisTransport(settingsOf(options), recorder);
  world.cleanups.push(() => transport.close());
  // The answer to this comes after those to every probe.
  const ping = (redis) => redis.ping();
  return transport.onMasters((connection) => connection.request(ping).then(() => connection.capabilities));
}

const capabilitiesOf = async (world, options) => (await capabilitiesOfMasters(world, options))[0];

describe('which calls may share a script', () => {
  it('is any on one server, also with a narrow ACL, and the probe leaves nothing', async (world) => {
    const [options, keyPrefix] = [await world.deployment.options(), `${world.name}:`];
    await world.redis.acl('SETUSER', world.name, 'on', '>pw', `~*${keyPrefix}*`, '+@all', '-@dangerous');
    for (const login of [{}, { username: world.name, password: 'pw' }]) {
      const capabilities = await capabilitiesOf(world, { ...options, ...login, keyPrefix });
      expect(capabilities.scriptReach).toBe('any');
      expect(capabilities.declaring).toBe('none');
    }
    expect(await world.redis.keys(`*${keyPrefix}*`)).toEqual([]);
  });

  for (const name of ['redis-cloud', 'first-key-proxy']) {
    it(`is only those of one key on ${name}, which passes on INFO`, async (world) => {
      const provider = await world.own(startProvider(PROVIDERS[name]()));
      const capabilities = await capabilitiesOf(world, await provider.options());
      expect(capabilities.scriptReach).toBe('key');
      expect(capabilities.declaring).toBe('all');
    });
  }

  it('is any on one node that refuses undeclared keys, where helper keys are declared', async (world) => {
    const provider = await world.own(startProvider(PROVIDERS.dragonfly()));
    const capabilities = await capabilitiesOf(world, await provider.options());
    expect(capabilities.scriptReach).toBe('any');
    expect(capabilities.declaring).toBe('all');
  });

  it('is those of one slot on a cluster, where one key stands for the helper keys', async (world) => {
    const cluster = await world.own(startCluster());
    for (const keyPrefix of ['', '{app}:']) {
      const masters = await capabilitiesOfMasters(world, { ...(await cluster.options()), keyPrefix });
      expect(masters.map(({ scriptReach, declaring }) => [scriptReach, declaring])).toEqual(
        Array(3).fill(['slot', 'guard']),
      );
    }
  });

  it('is those of one slot on a cluster that refuses undeclared keys, where all are declared', async (world) => {
    const { address } = await behind(world, oneNodeCluster(), ...PROVIDERS.dragonfly().rules);
    const options = { clusterServersConfig: { nodeAddresses: [address] } };
    expect((await capabilitiesOf(world, options)).declaring).toBe('all');
    const lock = (await world.client(options, { options: () => ({}) })).getLock(world.name);
    for (const round of [1, 2]) expect(await lock.withLock(() => round)).toBe(round);
  });

  it('is only those of one key behind a proxy whose hash keeps similar tags together', async (world) => {
    // A ring of two arcs under FNV-1a, on which the tags 0 to 99 fall on two spots.
    const fnv = (text) => [...text].reduce((hash, char) => Math.imul(hash ^ char.charCodeAt(0), 0x1b3), 0x84222325);
    const placeOf = (key) => fnv(/\{(.+)\}/.exec(key)?.[1] ?? key) >>> 28;
    const shardOf = (key) => (placeOf(key) === placeOf('0') || placeOf(key) === placeOf('10') ? 0 : placeOf(key) & 1);
    const options = await (await world.own(startProvider({ rules: [], shardOf }))).options();
    const connections = await times(12, () => capabilitiesOf(world, options));
    expect(connections.map(({ scriptReach }) => scriptReach)).not.toContain('any');
  });

  it('is only those of one key behind a proxy that says nothing of itself', async (world) => {
    const capabilities = await capabilitiesOf(world, await behind(world, ...ENVOY.rules));
    expect(capabilities).toMatchObject({ scriptReach: 'key', replication: undefined });
  });

  it('is learned later from a server that was refusing writes', async (world) => {
    let isFull = true;
    const full = ({ isScript }) => (isFull && isScript ? { reply: new Error('OOM command not allowed') } : undefined);
    const capabilities = await capabilitiesOf(world, await behind(world, full));
    expect(capabilities.scriptReach).toBe('key');
    isFull = false;
    await until(() => capabilities.scriptReach === 'any');
  });
});

describe('role and replicas', () => {
  const info = (text) => answers('info', 'replication', `# Replication\r\n${text.replaceAll(' ', '\r\n')}`);
  const cases = {
    'an INFO with no role': [[without('role'), info('')], undefined],
    'replicas that are counted but not listed': [
      [without('role'), info('role:master connected_slaves:1')],
      { isMaster: true, replicas: undefined },
    ],
    'a ROLE of two elements': [
      [answers('role', undefined, ['master', []]), info('role:master slave0:state=online slave1:state=wait_bgsave')],
      { isMaster: true, replicas: 1 },
    ],
  };
  for (const [title, [rules, expected]] of Object.entries<[unknown[], unknown] | unknown[]>(cases)) {
    it(`reads ${title}`, async (world) => {
      const { replication } = await capabilitiesOf(world, await behind(world, ...(rules as unknown[])));
      expect(replication).toEqual(expected);
    });
  }
});

describe('what cannot be safe is refused with the cause, at start-up or on first use', () => {
  const withReplica = answers('role', undefined, ['master', 0, [['127.0.0.1', '0', '0']]]);
  const cases = [
    { cause: /hangs up on commands.*twemproxy/, rules: TWEMPROXY.rules },
    { cause: /is a cluster node. Use clusterServersConfig/, rules: [oneNodeCluster()], type: ConfigError },
    { cause: /does not allow WAIT/, rules: [without('wait'), withReplica], checkLockSyncedSlaves: true },
  ];
  for (const { cause, rules, type = Error, checkLockSyncedSlaves } of cases) {
    it(cause.source, async (world) => {
      const options = { ...(await behind(world, ...rules)), checkLockSyncedSlaves, outageTimeout: 600_000 };
      const lazy = await world.client({ ...options, lazyInitialization: true });
      for (const error of [await failureOf(world.client(options)), await failureOf(lazy.getLock(world.name).lock())]) {
        expect(error).toBeInstanceOf(type);
        expect(error.message).toMatch(cause);
        expect(error.message).not.toMatch(/credentials/);
      }
      expect(await world.redis.exists(world.name)).toBe(0);
    });
  }

  it('a server that gives a reason and then hangs up is quoted', async (world) => {
    const denied = answers('ping', undefined, new Error('DENIED Redis is running in protected mode'));
    await expect(world.client(await behind(world, denied, () => ({ hangUp: true })))).rejects.toThrow(/protected mode/);
  });

  it('but a server that cannot save can still be read', async (world) => {
    const options = await behind(
      world,
      answers('ping', undefined, new Error('MISCONF Errors writing to the AOF file')),
    );
    const client = await world.client({ ...options, lazyInitialization: true });
    expect(await client.getLock(world.name).isLocked()).toBe(false);
  });

  it('but one hang-up is not held against a server', async (world) => {
    let roles = 0;
    const once = ({ name }) => (name === 'role' && roles++ === 0 ? { hangUp: true } : undefined);
    expect((await capabilitiesOf(world, await behind(world, once))).scriptReach).toBe('any');
  });
});

describe('a proxy that has lost its Redis is an outage, which a wait rides out', () => {
  const faults = {
    'hangs up on all but PING': ({ name }) => (name === 'ping' ? undefined : { hangUp: true }),
    'has no upstream': ({ isScript }) => (isScript ? { reply: new Error('no upstream host') } : undefined),
    'loses its upstream': ({ isScript }) => (isScript ? { reply: new Error('upstream failure') } : undefined),
  };
  for (const [title, fault] of Object.entries(faults)) {
    it(title, async (world) => {
      let faultsLeft = 0;
      const rule = (request) => {
        const verdict = faultsLeft > 0 ? fault(request) : undefined;
        if (verdict && !request.keys[0]?.startsWith('redisson_probe')) faultsLeft--;
        return verdict;
      };
      const client = await world.client(await behind(world, rule));
      faultsLeft = 12;
      expect(await client.getLock(world.name).withLock(() => faultsLeft)).toBe(0);
    });
  }
});

describe('replies', () => {
  test.each([
    ["CROSSSLOT Keys in request don't hash to the same slot", 'crossslot'],
    ["ERR 'EVAL' command keys must in same slot", 'crossslot'],
    ['ERR eval/evalsha command keys must be in same slot', 'crossslot'],
    ['ERR cross-slot keys are not allowed', 'crossslot'],
    ['ERR WAIT cannot be used with replica instances.', 'misrouted'],
    ['ERR WAIT cannot be used with slave instances.', 'misrouted'],
    ["NOPERM No permissions to access the 'same slot' key", 'refused'],
    ["ERR command 'WAIT' not support for your account", 'refused'],
    ["ERR Command is not available: 'WAIT'", 'refused'],
    ['ERR max daily request limit exceeded', 'refused'],
    ['ERR service is not available', 'unknown'],
    ['ERR Exceeded limit of IAM Authentication requests', 'unknown'],
    ['ERR lost the connection to one node', 'unknown'],
  ])('%s is %s', (reply, kind) => {
    expect(Failure.ofReply(reply).kind).toBe(kind);
  });

  test.each([
    ['WRONGPASS invalid username-password pair', 'check the credentials'],
    ['NOAUTH Authentication required.', 'check the credentials'],
    ['ERR invalid password', 'check the credentials'],
    ["NOPERM this user has no permissions to run the 'eval' command", "check the user's ACL"],
    ['ERR DB index is out of range', 'check the database number'],
    ["ERR unknown command 'eval'", 'locks need Lua scripts'],
    ['ERR max daily request limit exceeded', undefined],
  ])('%s gets its own advice', (reply, advice) => {
    expect(/\((.*)\)\.$/.exec(Failure.ofReply(reply).toError('here').message)?.[1]).toBe(advice);
  });
});
