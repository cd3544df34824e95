// Stores results, and regenerates the pages and the chart from all that are stored.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, run } from '../scripts/run.mjs';
import { drawChart } from './chart.mjs';
import { PLAN } from './plan.mjs';
import { isGrowth, render, renderGrowth, renderHeld, renderRatios, renderTargets, rowsOf, show } from './report.mjs';

const [STORE, TABLES, PAGE] = ['bench/results.json', 'bench/results.md', 'docs/performance.md'];
const CHARTED = ['solo', 'spread', 'hot', 'crowd-delayed'];

const read = (file) => readFileSync(join(ROOT, file), 'utf8');
const write = (file, text) => writeFileSync(join(ROOT, file), text);

/** Replaces one workload's table whole, since its ratios pair rounds of one run. The others keep their commits. */
export function store(result) {
  const known = [result, ...JSON.parse(read(STORE))];
  write(STORE, JSON.stringify(PLAN.flatMap((entry) => known.find(({ id }) => id === entry.id) ?? [])));
}

function fill(page, marker, text) {
  const between = new RegExp(`(?<=<!-- ${marker} -->\n).*(?=<!-- end of ${marker} -->)`, 's');
  if (!between.test(page)) throw new Error(`${PAGE} has lost its "${marker}" markers.`);
  return page.replace(between, () => `\n${text}\n`);
}

function describeMachines(results) {
  const described = [...new Set(results.map(({ machine }) => machine))].map((machine) => {
    const versions = new Set(
      results.filter((result) => result.machine === machine).map((result) => result.nodeVersion),
    );
    return `${machine}, and Node ${[...versions].join(' or ')}`;
  });
  return `Measured on ${described.join('; and on ')}.\n`;
}

export function publish() {
  const results = JSON.parse(read(STORE));
  const machines = describeMachines(results);
  const sections = [
    '# Benchmark results\n',
    `\`npm run bench -- --write\` generates this page. [Performance](../${PAGE}) explains it. ${machines}`,
    `## targets\n\n${renderTargets(results)}`,
    ...results.filter((result) => !isGrowth(result)).map(render),
    `## growth\n\n${renderGrowth(results)}`,
  ];
  write(TABLES, sections.join('\n'));
  write(PAGE, fill(fill(read(PAGE), 'ratios', `${renderRatios(results)}\n${machines}`), 'held', renderHeld(results)));

  const panels = results
    .filter(({ id }) => CHARTED.includes(id))
    .map((result) => ({ ...result, rows: rowsOf(result) }));
  if (panels.length > 0) write('docs/performance.svg', drawChart(panels, show));
  run('npx', ['prettier', '--log-level=warn', '--write', STORE, TABLES, PAGE]);
}
