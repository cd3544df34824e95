// Checks on the simulator itself: that a seed replays exactly, and that every planted bug is caught.
import { PLANTED_BUGS } from './planted/index.mjs';
import { inWorkers } from './pool.mjs';
import { replayCommand } from './report.mjs';

const REPLAYED = 30;
/** If one seed in twenty catches a bug, chance alone misses it once in a billion runs. Most are caught by half. */
const MOST_SEEDS = 400;

/** Going backwards shows any state that one seed leaves to the next. */
async function replay(worker, { seed: first }) {
  const seeds = Array.from({ length: REPLAYED }, (_, i) => first + i);
  const hashes = new Map();
  for (const seed of seeds) hashes.set(seed, (await worker.run({ seed, hash: true })).hash);
  for (const seed of seeds.reverse()) {
    const { hash } = await worker.run({ seed, hash: true });
    if (hash !== hashes.get(seed)) return { isGood: false, text: `seed ${seed} has two histories` };
  }
  return { isGood: true, text: `${REPLAYED} seeds replay exactly` };
}

async function hunt(worker, settings, { name, caughtBy }) {
  for (let tried = 1, seed = settings.seed; tried <= MOST_SEEDS; tried++, seed++) {
    const { violation } = await worker.run({ seed, plant: name });
    if (!violation || !caughtBy.test(violation.invariant)) continue;
    // It must be the planted bug that was caught.
    if ((await worker.run({ seed, plant: name, isCured: true })).violation) continue;
    return { isGood: true, text: `${name}: caught by "${violation.invariant}" in try ${tried}, seed ${seed}` };
  }
  const command = replayCommand(settings.seed, { ...settings, plant: name }).replace(
    '--trace',
    `--seeds ${MOST_SEEDS}`,
  );
  return { isGood: false, text: `${name}: missed by ${MOST_SEEDS} seeds. ${command}` };
}

/** Resolves to whether all of them passed. */
export async function runControls(settings) {
  const hunts = PLANTED_BUGS.map((bug) => (worker) => hunt(worker, settings, bug));
  let failures = 0;
  const cpuSeconds = await inWorkers(
    settings,
    [(worker) => replay(worker, settings), ...hunts],
    async (worker, check) => {
      const { isGood, text } = await check(worker).catch(({ message }) => ({ isGood: false, text: message }));
      console.log(`${isGood ? 'ok    ' : 'FAILED'} ${text}`);
      if (!isGood) failures++;
    },
  );
  console.log(`${failures} of ${hunts.length + 1} controls failed, in ${Math.round(cpuSeconds)} s of CPU.`);
  return failures === 0;
}
