// A process that runs seeds for run.mjs. It gives up Node's timers and sockets, so it can do nothing else.
import { createHash } from 'node:crypto';
import { P9 } from './invariants/index.mjs';
import { PLANTED_BUGS } from './planted/index.mjs';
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

/** One for each planted bug, and one without. */
const libraries = new Map();

async function runSeed({ seed, plant, isCured, trace, hash }) {
  const bug = PLANTED_BUGS.find(({ name }) => name === plant);
  const planted = isCured ? undefined : bug;
  if (!libraries.has(planted)) libraries.set(planted, loadLibrary(settings.library, planted));
  // Stacks are slow to make. A replay has them, for an error that is thrown outside any call.
  Error.stackTraceLimit = trace && !hash ? 10 : 0;
  const lines = trace || hash ? [] : undefined;
  const outcome = await simulate(seed, { library: libraries.get(planted), redis, focus: bug?.focus, lines });
  if (trace) outcome.trace = lines.join('\n');
  if (hash) outcome.hash = createHash('sha1').update(lines.join('\n')).digest('hex');
  return { ...outcome, cpu: cpuSeconds() };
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
