import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { killChild, spawnChild } from '../scripts/redis-server.mjs';
import { isOnPath, main, ROOT, run } from '../scripts/run.mjs';
import { compileAgainst } from '../test/java/redisson.mjs';
import { startCluster, startSingle } from '../test/support/deployments.mjs';
import { CONTESTANTS, DECORATED, JAVA, NO_LOCK, OURS, PEERS, TWO_PINGS } from './contestants.mjs';
import { publish, render } from './report.mjs';
import { JAVA_VERSION, Team } from './team.mjs';
import { WORKLOADS } from './workloads.mjs';

/** Our default. In the held workload, every contestant renews at a third of it. */
const HELD_LEASE = 30_000;

const LIMITS = { solo: [TWO_PINGS], hot: [NO_LOCK], sparse: [NO_LOCK] };
const LIBRARIES = [...Object.keys(CONTESTANTS).filter((name) => !name.startsWith('limit')), JAVA];
const RENEWING = LIBRARIES.filter((name) => ![DECORATED, JAVA, 'murlock', 'SET NX loop'].includes(name));
const LOOPS = ['solo', 'spread', 'hot', 'sparse'];

const PLAN = [
  ...[...LOOPS, 'stampede', 'idle'].map((workload) => [
    'loopback',
    workload,
    [...LIBRARIES, ...(LIMITS[workload] ?? [])],
  ]),
  ['loopback', 'held 10,000', [OURS]],
  ['loopback', 'held 100,000', RENEWING],
  ['loopback', 'queue 10,000', [OURS]],
  ['loopback', 'queue 100,000', [OURS]],
  ...['delayed', 'cluster'].flatMap((pass) =>
    ['solo', 'spread', 'hot'].map((workload) => [pass, workload, [OURS, ...PEERS]]),
  ),
];

async function startPass(pass) {
  const redis = await (pass === 'cluster' ? startCluster() : startSingle());
  const ports = redis.servers.map(({ port }) => port);
  if (pass !== 'delayed') return { redis, ports, stop: redis.stop };
  const proxy = spawnChild(process.execPath, [join(ROOT, 'bench/delay.mjs'), ports[0]]);
  return {
    redis,
    ports: [Number(await once(proxy.stdout, 'data'))],
    stop: () => Promise.all([killChild(proxy), redis.stop()]),
  };
}

function medians(rounds) {
  const median = (key) => rounds.map((round) => round[key]).sort((a, b) => a - b)[rounds.length >> 1];
  // One lost lock in one round matters.
  const worst = (key) => Math.max(...rounds.map((round) => round[key]));
  return Object.fromEntries(Object.keys(rounds[0]).map((key) => [key, key === 'lost' ? worst(key) : median(key)]));
}

/** Round 0 warms up. The teams take turns, except that those that load Redis between rounds go one after another. */
async function compete({ redis, ports }, workload, names, rounds) {
  const isHeld = workload.startsWith('held');
  const teams = names.map((name) =>
    Object.assign(new Team(name, { ports, lease: isHeld ? HELD_LEASE : undefined }), { rounds: [] }),
  );
  const play = async (team, round) => {
    if (team.error) return;
    try {
      const figures = await WORKLOADS[workload](team, redis, `bench-${names.indexOf(team.name)}-${round}`, round === 0);
      if (round > 0) team.rounds.push(figures);
    } catch (error) {
      team.error = error.message;
    }
    if (team.error || isHeld) await team.disband();
    if (workload !== 'idle') await redis.onMasters((admin) => admin.flushall());
  };
  for (const group of workload === 'idle' ? teams.map((team) => [team]) : [teams]) {
    for (let round = isHeld ? 1 : 0; round <= rounds; round++) {
      // The peers take long to hold that many, and no target rests on their figure.
      for (const team of group) if (!isHeld || team.name === OURS || round === 1) await play(team, round);
    }
    await Promise.all(group.map((team) => team.disband()));
  }
  return Object.fromEntries(
    teams.map((team) => [team.name, team.error ? { error: team.error } : medians(team.rounds)]),
  );
}

await main(async () => {
  const filter = { type: 'string', default: '' };
  const options = {
    pass: filter,
    workload: filter,
    contestant: filter,
    rounds: { type: 'string', default: '5' },
    write: { type: 'boolean' },
  };
  const { values } = parseArgs({ options });
  if (!(Number(values.rounds) >= 1)) throw new Error('--rounds must be 1 or more.');
  if (values.write && (values.pass || values.workload || values.contestant))
    throw new Error('--write needs a full run.');
  const chosen = (option, name) => new RegExp(values[option]).test(name);

  if (!existsSync(join(ROOT, 'bench/node_modules')))
    run('npm', ['ci', '--loglevel=error'], { cwd: join(ROOT, 'bench') });
  const hasJava = chosen('contestant', JAVA) && isOnPath('javac') && isOnPath('mvn');
  if (hasJava) compileAgainst(JAVA_VERSION, 'bench/Bench.java');

  const results = [];
  for (const [pass, workload, all] of PLAN) {
    const names = all.filter((name) => chosen('contestant', name) && (hasJava || name !== JAVA));
    if (!chosen('pass', pass) || !chosen('workload', workload) || names.length === 0) continue;
    const setting = await startPass(pass);
    try {
      const [, server] = /redis_version:(\S+)/.exec(
        (await setting.redis.onMasters((admin) => admin.info('server')))[0],
      );
      results.push({ pass, workload, server, figures: await compete(setting, workload, names, Number(values.rounds)) });
    } finally {
      await setting.stop();
    }
    console.log(render(results.at(-1)));
  }
  if (values.write) publish(results);
  if (results.some(({ figures }) => [OURS, DECORATED].some((name) => figures[name]?.error || figures[name]?.lost)))
    process.exitCode = 1;
});
