import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { Cluster, Redis } from 'ioredis';
import { ConfigError, LockService, RedisUnavailableError } from '../lib/index.js';
import { freePort, startRedis } from '../scripts/redis-server.mjs';
import { adminOf, startCluster, startReplicated, startSentinel, startSingle, stopAll } from './support/deployments.mjs';
import { failureOf, until } from './support/wait.mjs';
import { scenariosOn, warnings } from './support/world.js';

const it = scenariosOn(startSingle);
const PASSWORD = 'p@ss:w/rd#1';

const connect = (world, options) => world.client(options, { options: () => ({}) });
const works = async (client) =>
  expect(await client.getLock('probe').withLock(() => 'entered', { waitTime: 5000 })).toBe('entered');

async function serverWith(world, config, flags = []) {
  const server = await startRedis(config, flags);
  world.cleanups.push(() => stopAll([server]));
  return server;
}

function scratchFolder(world) {
  const folder = mkdtempSync(join(tmpdir(), 'redisson-'));
  world.cleanups.push(() => rmSync(folder, { recursive: true }));
  return folder;
}

describe('start-up', () => {
  it('fails naming the address and the cause, unless it is lazy', async (world) => {
    const server = await serverWith(world, []);
    await server.kill();
    await expect(connect(world, { address: server.url })).rejects.toThrow(
      new RegExp(`127.0.0.1:${server.port}.*ECONNREFUSED`),
    );
    const lazy = await connect(world, { address: server.url, lazyInitialization: true });
    await server.start();
    await works(lazy);
  });

  it('fails on a server that hangs, a replica and a database that is not there', async (world) => {
    const proxy = world.proxy();
    proxy.blackHole();
    await expect(world.client({ proxy, responseTimeout: 200 })).rejects.toThrow(/no answer within 200 ms/);
    const { servers } = await world.own(startReplicated());
    await expect(connect(world, { address: servers[1].url })).rejects.toThrow(/it is a replica/);
    await expect(connect(world, { address: `${servers[0].url}/99` })).rejects.toThrow(/DB index/);
  });

  it('warns once of a policy that can evict locks, with or without INFO', async (world) => {
    for (const extra of [[], ['rename-command INFO ""']]) {
      const server = await serverWith(world, ['maxmemory-policy volatile-lru', ...extra]);
      const client = await connect(world, { address: server.url });
      const said = () =>
        warnings.filter((line) => line.includes(`:${server.port} has maxmemory-policy "volatile-lru"`));
      await until(() => said().length > 0);
      await adminOf(server, { enableReadyCheck: false }).client('KILL', 'TYPE', 'normal');
      await works(client);
      expect(said()).toHaveLength(1);
    }
    await works(await world.client());
    expect(warnings.filter((line) => line.includes(`:${world.deployment.servers[0].port} has`))).toEqual([]);
  });

  it('works where CONFIG, CLIENT and INFO are disabled', async (world) => {
    const disabled = ['CONFIG', 'CLIENT', 'INFO'].map((command) => `rename-command ${command} ""`);
    const server = await serverWith(world, disabled);
    await works(await connect(world, { masterSlaveServersConfig: { masterAddress: server.url, clientName: 'shop' } }));
  });
});

describe('credentials', () => {
  it('takes them from the address, the root or the block, with a database', async (world) => {
    const server = await serverWith(world, [
      `requirepass "${PASSWORD}"`,
      'user shop on >other allkeys allchannels +@all',
    ]);
    const at = (userInfo) => server.url.replace('//', `//${userInfo}@`);
    const encoded = encodeURIComponent(PASSWORD);
    for (const address of [at(encoded), at(`:${encoded}`), at('shop:other')])
      await works(await connect(world, { address }));
    await works(await connect(world, { address: server.url, password: PASSWORD }));
    const client = await connect(world, {
      singleServerConfig: { address: server.url, username: 'shop', password: 'other', database: 3 },
    });
    await client.getLock('a').lock();
    expect(await adminOf(server, { password: PASSWORD, db: 3 }).exists('a')).toBe(1);
  });

  it('fails at once and by name when they are refused, and never shows them', async (world) => {
    const server = await serverWith(world, ['requirepass right']);
    const noAuth = await serverWith(world, ['rename-command AUTH ""']);
    const lazy = await connect(world, {
      address: server.url,
      password: PASSWORD,
      lazyInitialization: true,
      outageTimeout: 600_000,
    });
    const errors = await Promise.all(
      [
        lazy.getLock('a').lock(),
        connect(world, { address: server.url.replace('//', `//:${encodeURIComponent(PASSWORD)}@`) }),
        connect(world, { address: server.url }),
        connect(world, { address: noAuth.url, password: PASSWORD }),
        connect(world, { address: server.url.replace('//', `//:${PASSWORD}@`) }),
      ].map(failureOf),
    );
    expect(errors.map(({ message }) => /WRONGPASS|NOAUTH|unknown command|percent-encoded/.exec(message)?.[0])).toEqual([
      'WRONGPASS',
      'WRONGPASS',
      'NOAUTH',
      'unknown command',
      'percent-encoded',
    ]);
    expect(
      inspect([errors, lazy, lazy.getLock('a'), lazy.getSemaphore('a'), JSON.stringify(lazy.getLock('a'))], {
        depth: 20,
        showHidden: true,
      }),
    ).not.toMatch(/w(\/|%2F)rd/);
  });

  it("P7, P9: works with a narrow ACL, and one caller's forbidden key fails only that caller", async (world) => {
    const server = await serverWith(world, [
      'user narrow on >pw ~*locks:* resetchannels +@all -@dangerous',
      'user mute on >pw allkeys +@all -@scripting',
    ]);
    const options = { address: server.url, username: 'narrow', password: 'pw' };
    const [locks, other] = [
      new LockService(await connect(world, options)),
      new LockService(await connect(world, options)),
    ];
    const [held, refused] = await Promise.all([locks.lock('locks:a'), failureOf(locks.lock('secret'))]);
    expect(refused).toMatchObject({ code: 'REDIS_UNAVAILABLE', message: expect.stringContaining('NOPERM') });
    const waiting = other.tryLock('locks:a', { waitTime: 8000 });
    expect(await other.tryLock('locks:a', { waitTime: 50 })).toBeNull();
    await held.unlock();
    expect(await waiting).not.toBeNull();
    await expect(connect(world, { ...options, username: 'mute' })).rejects.toThrow(/NOPERM/);
  });
});

describe('transports', () => {
  it('uses a Unix socket', async (world) => {
    const path = join(scratchFolder(world), 'redis.sock');
    await serverWith(world, [`unixsocket ${path}`]);
    await works(await connect(world, { address: `redis+uds://${path}` }));
  });

  it('uses TLS with a custom CA, and checks the certificate as asked', async (world) => {
    const folder = scratchFolder(world);
    const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
    const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1'];
    execFileSync(
      'openssl',
      ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject],
      { stdio: 'ignore' },
    );
    const port = await freePort();
    const tls = [`tls-key-file ${key}`, `tls-cert-file ${cert}`, `tls-ca-cert-file ${cert}`, 'tls-auth-clients no'];
    await serverWith(world, [`tls-port ${port}`, ...tls]);
    const address = `rediss://127.0.0.1:${port}`;
    const ca = readFileSync(cert);
    const misnamed = { tls: { ca, servername: 'other.example' } };

    await works(await connect(world, { address, redisOptions: { tls: { ca } } }));
    await expect(connect(world, { address })).rejects.toThrow(
      /self.signed.*redisOptions.tls.ca.*sslVerificationMode: 'NONE'/,
    );
    await expect(connect(world, { address, redisOptions: misnamed })).rejects.toThrow(/altnames.*servername.*CA_ONLY/);
    await works(await connect(world, { address, redisOptions: misnamed, sslVerificationMode: 'CA_ONLY' }));
    await works(await connect(world, { address, sslVerificationMode: 'NONE' }));

    const sentinelPort = await freePort();
    await serverWith(
      world,
      [`tls-port ${sentinelPort}`, ...tls, 'tls-replication yes', `sentinel monitor main 127.0.0.1 ${port} 1`],
      ['--sentinel'],
    );
    const sentinelServersConfig = { masterName: 'main', sentinelAddresses: [`rediss://127.0.0.1:${sentinelPort}`] };
    await works(await connect(world, { sentinelServersConfig, redisOptions: { tls: { ca } } }));
  });
});

describe("a user's own ioredis client", () => {
  it('is a template: nothing is sent on it, and it stays open', async (world) => {
    const own = new Redis(world.deployment.servers[0].url, { db: 5, lazyConnect: true, stringNumbers: true });
    world.cleanups.push(() => own.disconnect());
    const client = await connect(world, { client: own });
    const handle = await client.getFencedLock(world.name).lock();
    await client.shutdown();
    expect([own.status, typeof handle.token]).toEqual(['wait', 'number']);
    expect(await own.type(world.name)).toBe('hash');
    await expect(connect(world, { client: own.duplicate({ keyPrefix: 'p:' }) })).rejects.toThrow(/own keyPrefix/);
  });

  it('may be a Sentinel client', async (world) => {
    const { redis, sentinel, servers } = await world.own(startSentinel());
    await works(await connect(world, { client: redis }));
    const dead = await serverWith(world, []);
    await dead.kill();
    await works(
      await connect(world, {
        sentinelServersConfig: { masterName: 'main', sentinelAddresses: [dead.url, sentinel.url] },
      }),
    );
    await expect(
      connect(world, { sentinelServersConfig: { masterName: 'other', sentinelAddresses: [sentinel.url] } }),
    ).rejects.toThrow(RedisUnavailableError);
    await works(
      await connect(world, {
        masterSlaveServersConfig: { masterAddress: servers[0].url, slaveAddresses: [servers[1].url] },
      }),
    );
  });

  it('may be a Cluster, where names must keep their helper keys in one slot', async (world) => {
    const { servers } = await world.own(startCluster());
    const own = new Cluster([servers[0].url], { lazyConnect: true });
    const client = await connect(world, { client: own });
    await works(client);
    expect(own.status).toBe('wait');
    for (const name of ['a{b', 'a}b', 'a{}b', '{}']) expect(() => client.getLock(name)).toThrow(ConfigError);
    const locks = new LockService(client);
    expect(await locks.withLock(['a{t}b', '{t}', 'x', 'y'], () => 'entered', { kind: 'fair' })).toBe('entered');
    await expect(connect(world, { address: servers[0].url })).rejects.toThrow(/clusterServersConfig/);
  });
});
