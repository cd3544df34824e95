// Changes the safety code in one small way at a time, and lists the changes that no test notices.
import { globSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { Stryker } from '@stryker-mutator/core';
import { main } from '../../scripts/run.mjs';
import { GROUPS } from './groups.mjs';

const LOWEST_SCORE = 90;

const pathOf = (specifier) => fileURLToPath(import.meta.resolve(specifier));

/** Each name is a group, or the end of a file's path. */
function select(names) {
  const groups = Object.entries(GROUPS).map(([group, patterns]) => ({ group, files: globSync(patterns) }));
  if (names.length === 0) return groups;
  return names.flatMap((name) => {
    const found = groups
      .map(({ group, files }) => ({ group, files: files.filter((file) => group === name || file.endsWith(name)) }))
      .filter(({ files }) => files.length > 0);
    if (found.length > 0) return found;
    throw new Error(`${name} is neither a group nor a file of one. The groups are in test/mutation/groups.mjs.`);
  });
}

/** Mocha loads the code once and then switches between mutants, where Jest would load it again for each. */
async function mutate(group, files, force) {
  const mutants = await new Stryker({
    mutate: files,
    ignorePatterns: ['/*', '!/lib', '!/test', '!/package.json', '!/tsconfig.json', '/test/mutation'],
    plugins: [pathOf('@stryker-mutator/mocha-runner')],
    testRunner: 'mocha',
    testRunnerNodeArgs: ['--import', import.meta.resolve('tsx'), '--import', import.meta.resolve('./globals.mjs')],
    mochaOptions: { spec: [`test/unit/${group}/*.spec.ts`] },
    coverageAnalysis: 'perTest',
    concurrency: 1,
    // A timeout counts as a kill, so a busy machine must not cause one.
    timeoutMS: 5000,
    disableTypeChecks: false,
    incremental: true,
    force,
    incrementalFile: `coverage/mutation/${group}.json`,
    tempDirName: 'coverage/mutation/sandbox',
    cleanTempDir: 'always',
    reporters: ['html'],
    htmlReporter: { fileName: `coverage/mutation/${group}.html` },
    logLevel: 'warn',
  }).runMutationTest();
  // The results also cover what earlier runs did to the group's other files.
  return mutants.filter(({ fileName }) => files.some((file) => fileName.endsWith(file)));
}

function describe({ fileName, location: { start, end }, replacement, status }) {
  const lines = readFileSync(fileName, 'utf8').split('\n');
  const original = lines[start.line - 1].slice(start.column - 1, start.line === end.line ? end.column - 1 : undefined);
  const brief = (code) => code.replace(/\s+/g, ' ').slice(0, 100);
  const place = `${fileName.slice(fileName.lastIndexOf('lib/'))}:${start.line}:${start.column}`;
  return `${place}  ${brief(original)}  ->  ${brief(replacement)}${status === 'Survived' ? '' : `  (${status})`}`;
}

await main(async () => {
  const { values, positionals } = parseArgs({ options: { force: { type: 'boolean' } }, allowPositionals: true });
  for (const { group, files } of select(positionals)) {
    const began = performance.now();
    const mutants = await mutate(group, files, values.force ?? false);
    const alive = mutants.filter(({ status }) => status !== 'Killed' && status !== 'Timeout');
    const killed = mutants.length - alive.length;
    const score = (100 * killed) / mutants.length;
    const seconds = Math.round((performance.now() - began) / 1000);
    for (const line of alive.map(describe).sort(new Intl.Collator('en', { numeric: true }).compare)) console.log(line);
    console.log(`${group}: ${killed} of ${mutants.length} killed, ${score.toFixed(1)}%, in ${seconds} s\n`);
    if (score >= LOWEST_SCORE) continue;
    console.error(`${group} is under ${LOWEST_SCORE}%.`);
    process.exitCode = 1;
  }
});
