// The simulator's command line. CONTRIBUTING.md has the options.
import { randomInt } from 'node:crypto';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { main, ROOT } from '../../scripts/run.mjs';
import { drawPlan } from './plan.mjs';
import { inWorkers } from './pool.mjs';
import { Report } from './report.mjs';

const [text, flag] = [{ type: 'string' }, { type: 'boolean' }];

function wholeNumber(name, given, least) {
  if (/^\d{1,9}$/.test(given) && Number(given) >= least) return Number(given);
  throw new Error(`--${name} takes a whole number, from ${least} and of at most nine digits.`);
}

function readSettings() {
  const { values } = parseArgs({
    options: {
      seed: text,
      seeds: text,
      jobs: text,
      only: text,
      ignore: text,
      plant: text,
      library: text,
      hashes: flag,
      trace: flag,
      'bound-all': flag,
    },
  });
  return {
    ...values,
    seed: wholeNumber('seed', values.seed ?? randomInt(900_000_000), 0),
    seeds: wholeNumber('seeds', values.seeds ?? (values.seed === undefined ? 1000 : 1), 1),
    jobs: wholeNumber('jobs', values.jobs ?? 1, 1),
    library: resolve(values.library ?? ROOT),
    givenLibrary: values.library,
    boundsAll: values['bound-all'],
  };
}

function* seedsOf({ seed, seeds, only }) {
  const wanted = new RegExp(only ?? '');
  for (let found = 0, next = seed; found < seeds; next++) {
    const { contest, workloads, isCalm } = drawPlan(next);
    if (next > seed + 100_000 && found === 0) throw new Error(`No plan matches --only ${only}.`);
    if (!wanted.test(contest ? `contest ${contest}` : `${isCalm ? 'calm' : 'faulty'} ${workloads.join(' ')}`)) continue;
    found++;
    yield next;
  }
}

await main(async () => {
  if (process.platform !== 'linux') throw new Error('The simulator needs Linux.');
  const settings = readSettings();
  const report = new Report();
  console.error(`From seed ${settings.seed}.`);
  const cpuSeconds = await inWorkers(settings, seedsOf(settings), async (worker, seed) => {
    const outcome = await worker.run(seed, settings.plant);
    if (settings.trace) console.log(outcome.trace);
    if (settings.hashes) console.log(seed, outcome.hash);
    if (settings.ignore && new RegExp(settings.ignore).test(outcome.violation?.detail)) outcome.violation = undefined;
    report.add(seed, outcome);
  });
  report.print(settings, cpuSeconds);
  if (report.hasFailures) process.exitCode = 1;
});
