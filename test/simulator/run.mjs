// The simulator's command line. CONTRIBUTING.md has the options.
import { randomInt } from 'node:crypto';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { main, ROOT } from '../../scripts/run.mjs';
import { runControls } from './controls.mjs';
import { seedsWhere } from './plan.mjs';
import { PLANTED_BUGS } from './planted/index.mjs';
import { inWorkers } from './pool.mjs';
import { Report } from './report.mjs';

const [text, flag] = [{ type: 'string' }, { type: 'boolean' }];
const OPTIONS = {
  ...{ seed: text, seeds: text, jobs: text, only: text, ignore: text, plant: text, library: text },
  ...{ hashes: flag, trace: flag, controls: flag },
};
/** This many seeds should hold every kind and meet every fault. */
const FULL_RUN = 1000;

function wholeNumber(name, given, least) {
  if (/^\d{1,9}$/.test(given) && Number(given) >= least) return Number(given);
  throw new Error(`--${name} takes a whole number, from ${least} and of at most nine digits.`);
}

function readSettings() {
  const { values } = parseArgs({ options: OPTIONS });
  const bugs = PLANTED_BUGS.map(({ name }) => name);
  if (values.plant && !bugs.includes(values.plant)) throw new Error(`--plant takes one of:\n${bugs.join('\n')}`);
  return {
    ...values,
    seed: wholeNumber('seed', values.seed ?? randomInt(900_000_000), 0),
    seeds: wholeNumber('seeds', values.seeds ?? (values.seed === undefined ? FULL_RUN : 1), 1),
    jobs: wholeNumber('jobs', values.jobs ?? 1, 1),
    library: resolve(values.library ?? ROOT),
    givenLibrary: values.library,
  };
}

/** Which plans to run. `undefined` for all. */
function filterOf({ only }) {
  if (!only) return undefined;
  const wanted = new RegExp(only);
  return ({ contest, isCalm, shutdowns, workloads }) =>
    wanted.test(
      contest ? `contest ${contest}` : `${shutdowns ? 'deploy' : isCalm ? 'calm' : 'faulty'} ${workloads.join(' ')}`,
    );
}

async function runSeeds(settings) {
  const { plant, trace, hashes, ignore } = settings;
  const filter = filterOf(settings);
  const report = new Report();
  const seeds = seedsWhere(filter ?? (() => true), settings.seed, settings.seeds);
  const cpuSeconds = await inWorkers(settings, seeds, async (worker, seed) => {
    const outcome = await worker.run({ seed, plant, trace, hash: hashes });
    if (trace) console.log(outcome.trace);
    if (hashes) console.log(seed, outcome.hash);
    if (ignore && new RegExp(ignore).test(outcome.violation?.detail)) outcome.violation = undefined;
    report.add(seed, outcome);
  });
  report.print(settings, cpuSeconds);
  const gaps = !filter && !plant && settings.seeds >= FULL_RUN ? report.gaps : [];
  if (gaps.length > 0) console.error(`BROKEN: the run never met ${gaps.join(', ')}.`);
  return !report.hasFailures && gaps.length === 0;
}

await main(async () => {
  if (process.platform !== 'linux') throw new Error('The simulator needs Linux.');
  const settings = readSettings();
  console.error(`From seed ${settings.seed}.`);
  if (!(await (settings.controls ? runControls : runSeeds)(settings))) process.exitCode = 1;
});
