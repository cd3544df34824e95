// A process that runs seeds for run.mjs. It gives up Node's timers and sockets, so it can do nothing else.
import { createHash } from 'node:crypto';
import { P9 } from './invariants/index.mjs';
import { PLANTED_BUGS } from './planted-bugs.mjs';
import { RealRedis } from './server/redis.mjs';
import { simulate } from './simulation.mjs';
import { loadLibrary } from './world/library.mjs';
import { takeOverNode } from './world/takeover.mjs';
import { world } from './world/world.mjs';

const settings = JSON.parse(process.argv[2]);
// Its files are removed within a moment of starting, and an interrupt must not come between.
process.on('SIGINT', () => undefined);
const redis = await RealRedis.start();
takeOverNode();

const onThrow = (error) => world.fail(P9, `thrown outside any call: ${error?.stack ?? error}`);
process.on('uncaughtException', onThrow).on('unhandledRejection', onThrow);
process.on('disconnect', () => process.exit());
if (!settings.trace) Error.stackTraceLimit = 0;

let loaded;

async function runSeed({ seed, plant }) {
  if (!loaded || loaded.plant !== plant) {
    const bug = PLANTED_BUGS.find(({ name }) => name === plant);
    loaded = { plant, library: loadLibrary(settings.library, bug) };
  }
  const lines = settings.trace || settings.hashes ? [] : undefined;
  const outcome = await simulate(seed, { library: loaded.library, redis, lines, settings });
  const trace = lines?.filter((line) => !line.includes('BROKEN')).join('\n');
  const hash = trace && createHash('sha1').update(trace).digest('hex');
  return { ...outcome, hash, trace: settings.trace ? trace : undefined, cpu: cpuSeconds() };
}

/** Of this process and its Redis, so far. */
function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6 + redis.cpuSeconds();
}

process.on('message', (task) =>
  runSeed(task).then(
    (outcome) => process.send(outcome),
    (error) => process.send({ crash: error.message }),
  ),
);
process.send({ isReady: true });
