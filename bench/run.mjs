import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { buildRelease, RELEASES } from '../scripts/builds.mjs';
import { requireFromCondaForge } from '../scripts/redis-server.mjs';
import { main, ROOT, run } from '../scripts/run.mjs';
import { compileAgainst } from '../test/java/redisson.mjs';
import { compete } from './compete.mjs';
import { CURRENT } from './contestants.mjs';
import { readOptions } from './options.mjs';
import { PASSES } from './plan.mjs';
import { publish, store } from './publish.mjs';
import { summarize } from './ratios.mjs';
import { isGrowth, render, renderGrowth, renderRatios, renderTargets } from './report.mjs';
import { JAVA_VERSION } from './team.mjs';

const outputOf = (command, ...args) => execFileSync(command, args, { cwd: ROOT, encoding: 'utf8' }).trim();

/** The Node that runs this script if it is of that version, or else conda-forge's. */
function nodeOf(major) {
  if (parseInt(process.versions.node) === major) return process.execPath;
  return requireFromCondaForge(`node-${major}`, `nodejs=${major}`, 'node');
}

/** A plus marks uncommitted changes to the library or the benchmark. */
function describeCommit() {
  const changes = outputOf('git', 'status', '--porcelain', '--', 'lib', 'bench', ':!bench/results.*');
  return `${outputOf('git', 'rev-parse', '--short=7', 'HEAD')}${changes ? '+' : ''}`;
}

async function describeMachine(redis) {
  const [, server] = /redis_version:(\S+)/.exec((await redis.onMasters((admin) => admin.info('server')))[0]);
  const ioredis = JSON.parse(readFileSync(join(ROOT, 'node_modules/ioredis/package.json'), 'utf8'));
  const versions = `Redis ${server}, ioredis ${ioredis.version}`;
  return `${cpus().length} cores (${cpus()[0].model.trim()}) shared by Redis and all clients, with ${versions}`;
}

/** Installs and builds all that the plan needs, so that nothing of the kind fails halfway. */
function prepare(plan) {
  const names = new Set(plan.flatMap(({ players }) => players.map(({ name }) => name)));
  if (!existsSync(join(ROOT, 'bench/node_modules')))
    run('npm', ['ci', '--loglevel=error'], { cwd: join(ROOT, 'bench') });
  for (const commit of RELEASES) if (names.has(commit)) buildRelease(commit);
  if (names.has('java')) compileAgainst(JAVA_VERSION, 'bench/Bench.java');
  for (const { node } of plan) nodeOf(node);
}

async function runEntry(entry, { scale, profile }, commit) {
  const { id, title, pass, workload, node } = entry;
  const [start, setting] = [performance.now(), await PASSES[pass]()];
  try {
    const figures = summarize(await compete(entry, setting, { node: nodeOf(node), scale, profile }));
    const nodeVersion = outputOf(nodeOf(node), '--version').slice(1);
    const machine = await describeMachine(setting.redis);
    const seconds = Math.round((performance.now() - start) / 1000);
    return { id, title, pass, workload, commit, node, nodeVersion, machine, scale, seconds, figures };
  } finally {
    await setting.stop();
  }
}

await main(async () => {
  const options = readOptions(process.argv.slice(2));
  prepare(options.plan);
  const commit = describeCommit();
  const results = [];
  for (const entry of options.plan) {
    const result = await runEntry(entry, options, commit);
    results.push(result);
    if (options.write) store(result);
    if (!isGrowth(result)) console.log(render(result));
  }
  const tables = [renderGrowth, renderRatios, renderTargets].map((renderer) => renderer(results));
  console.log([...tables.filter(Boolean), `Took ${Math.round(process.uptime())} s.`].join('\n'));
  if (options.write) publish();
  // A missed target is a finding. A failure or a lost lock is a fault.
  if (results.some(({ figures }) => CURRENT.some((name) => figures[name]?.error || figures[name]?.lost)))
    process.exitCode = 1;
});
