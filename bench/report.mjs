import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { ROOT, run } from '../scripts/run.mjs';
import { drawChart } from './chart.mjs';
import { OURS, PEERS } from './contestants.mjs';

const show = (number) => number.toLocaleString('en-US', { maximumSignificantDigits: 3 });

const COLUMNS = {
  rate: 'Locks/s',
  ratio: 'Ratio',
  p50: 'p50 wait, ms',
  p99: 'p99 wait, ms',
  share: 'Least share',
  cpu: 'Redis CPU, µs/lock',
  requests: 'Requests/lock',
  time: 'All answered, ms',
  requestRate: 'Requests/s',
  acquireTime: 'Taking all, ms',
  bytes: 'Heap, bytes/lock',
  lost: 'Lost',
  loopDelay: 'p99 loop delay, ms',
  longestLoopDelay: 'Longest, ms',
  abortTime: 'Queue and abort all, ms',
  serveTime: 'Queue and serve all, ms',
};

const speedOf = ({ rate, time } = {}) => rate ?? (time && 1 / time);

/** Adds each contestant's speed as a multiple of the faster redis-semaphore's, and drops what means nothing here. */
function rowsOf({ workload, figures }) {
  const peer = Math.max(...PEERS.map((name) => speedOf(figures[name]) ?? 0));
  return Object.entries(figures).map(([name, row]) => ({
    ...row,
    name,
    ratio: peer && speedOf(row) ? speedOf(row) / peer : undefined,
    share: workload === 'hot' || workload === 'sparse' ? row.share : undefined,
    requests: workload === 'solo' && name.startsWith(OURS) ? row.requests : undefined,
  }));
}

export function render(result) {
  const rows = rowsOf(result);
  const keys = Object.keys(COLUMNS).filter((key) => rows.some((row) => row[key] !== undefined));
  const cellsOf = (row) =>
    keys.map((key, i) => (row[key] === undefined ? (i === 0 && row.error) || '' : show(row[key])));
  const table = [
    ['Contestant', ...keys.map((key) => COLUMNS[key])],
    ['---', ...keys.map(() => '--:')],
    ...rows.map((row) => [row.name, ...cellsOf(row)]),
  ];
  const widths = table[0].map((_, column) => Math.max(...table.map((cells) => cells[column].length)));
  const lines = table.map((cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`);
  return `### ${result.workload}${result.pass === 'loopback' ? '' : `, ${result.pass}`}\n\n${lines.join('\n')}\n`;
}

/** Replaces everything under the page's Results heading, and redraws its chart. */
export function publish(results) {
  const page = join(ROOT, 'docs/performance.md');
  const { version } = JSON.parse(readFileSync(join(ROOT, 'node_modules/ioredis/package.json'), 'utf8'));
  const machine = `Measured on ${cpus().length} cores of an ${cpus()[0].model.trim()}, shared by Redis and all clients, with Node ${process.versions.node}, ioredis ${version} and Redis ${results[0].server}.`;
  const [prose] = readFileSync(page, 'utf8').split('## Results');
  writeFileSync(page, `${prose}## Results\n\n${machine}\n\n${results.map(render).join('\n')}`);
  const charted = results.filter(({ pass, figures }) => pass === 'loopback' && figures[OURS].rate);
  writeFileSync(
    join(ROOT, 'docs/performance.svg'),
    drawChart(
      charted.map((result) => ({ title: result.workload, rows: rowsOf(result) })),
      show,
    ),
  );
  run('npx', ['prettier', '--write', page]);
}
