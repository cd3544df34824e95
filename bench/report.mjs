// Results as Markdown tables.
import { RELEASES } from '../scripts/builds.mjs';
import { CONTESTANTS, OURS } from './contestants.mjs';
import { judge } from './targets.mjs';
import { WORKLOADS } from './workloads.mjs';

const digits = (number, count) => number.toLocaleString('en-US', { maximumSignificantDigits: count });

/** A number, or a ratio with its quartiles. */
export function show(figure) {
  if (typeof figure !== 'object') return Number.isFinite(figure) ? digits(figure, 3) : '';
  const [median, low, high] = [figure.median, figure.low, figure.high].map((ratio) => digits(ratio, 3));
  return low === high ? `${median}×` : `${median}× (${low}–${high})`;
}

const COLUMNS = {
  locks: 'Locks',
  rate: 'Locks/s',
  time: 'All answered, ms',
  hitRate: 'Hits/s',
  loads: 'Loads',
  speedRatio: 'Speed',
  ...Object.fromEntries(RELEASES.map((commit) => [commit, `Speed to ${commit}`])),
  p50: 'p50 wait, ms',
  p99: 'p99 wait, ms',
  p99Ratio: 'p99 wait',
  share: 'Least share',
  nodeCpu: 'Node CPU, µs/call',
  redisCpu: 'Redis CPU, µs/call',
  requests: 'Requests/call',
  commands: 'Commands/call',
  turnCommands: 'Commands/turn',
  requestRate: 'Requests/s',
  acquireTime: 'Taking all, ms',
  bytes: 'Heap, bytes/lock',
  resident: 'Resident, MB',
  redisBytes: 'Redis, bytes/lock',
  nodeRenewalCpu: 'Node CPU, µs/renewal',
  redisRenewalCpu: 'Redis CPU, µs/renewal',
  nodeLoad: 'Node, % of a core',
  redisLoad: 'Redis, % of a core',
  longestLoopDelay: 'Longest stall, ms',
  lost: 'Lost',
  rounds: 'Rounds',
};

export const isGrowth = ({ pass }) => pass === 'growth';

export const rowsOf = ({ figures }) =>
  Object.entries(figures).map(([name, row]) => ({ ...row, name, title: CONTESTANTS[name].title }));

export function table(headings, rows) {
  if (rows.length === 0) return '';
  const cells = [headings, headings.map((_, column) => (column === 0 ? '---' : '--:')), ...rows];
  const widths = headings.map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  return cells.map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |\n`).join('');
}

/** Leaves out the columns that no row has. */
function figureTable(heading, rows, keys = Object.keys(COLUMNS)) {
  const filled = keys.filter((key) => rows.some((row) => row[key] !== undefined));
  const cellsOf = (row) => [
    row.error ? `${row.title}: ${row.error}` : row.title,
    ...filled.map((key) => (key === 'commit' ? row.commit : show(row[key]))),
  ];
  return table([heading, ...filled.map((key) => COLUMNS[key] ?? 'Commit')], rows.map(cellsOf));
}

export const render = (result) =>
  `## ${result.title}\n\n${figureTable('Contestant', rowsOf(result))}\nCommit ${result.commit}, on Node ${result.node}. Took ${result.seconds} s.\n`;

export function renderGrowth(results) {
  const rows = results
    .filter(isGrowth)
    .flatMap((result) =>
      rowsOf(result).map(({ name, title, size, small, large, smallCommands, largeCommands, error }) => [
        name === OURS ? result.title : `${result.title} (${title})`,
        show(size),
        error ?? WORKLOADS[result.workload].unit,
        show(small),
        show(large),
        small ? `${show(large / small)}×` : '',
        error ? '' : `${show(smallCommands)}, ${show(largeCommands)}`,
        result.commit,
      ]),
    );
  return table(['Job', 'Size at 1×', 'Cost in', 'At 1×', 'At 10×', 'Growth', 'Commands/item', 'Commit'], rows);
}

const BESIDE_OURS = { scripts: 'bare scripts', unchecked: 'no replica check', sharded: 'sharded channels' };

/** This library against the faster redis-semaphore set-up, a row for each workload. */
export function renderRatios(results) {
  const rows = results.flatMap((result) =>
    rowsOf(result)
      .filter(({ name, speedRatio, p99Ratio }) => (name === OURS || BESIDE_OURS[name]) && (speedRatio || p99Ratio))
      .map((row) => ({
        ...row,
        title: row.name === OURS ? result.title : `${result.title}, ${BESIDE_OURS[row.name]}`,
        p99Ratio: row.p99Ratio && { ...row.p99Ratio, low: row.p99Ratio.median, high: row.p99Ratio.median },
      })),
  );
  return figureTable('Workload', rows, ['speedRatio', 'p99Ratio', 'rate', 'p99', 'requests']);
}

/** What this library's held locks weigh, and what renewing them costs. */
export function renderHeld(results) {
  const rows = results
    .filter(({ workload, figures }) => ['held', 'million'].includes(workload) && figures[OURS])
    .map(({ title, commit, figures }) => ({ ...figures[OURS], title, commit }));
  const keys = ['locks', 'bytes', 'nodeRenewalCpu', 'redisRenewalCpu', 'nodeLoad', 'redisLoad', 'lost', 'commit'];
  return figureTable('Workload', rows, keys);
}

export function renderTargets(results) {
  const rows = results.flatMap((result) =>
    judge(result).map(({ figure, sign, bound, value, verdict }) => [
      result.title,
      `${COLUMNS[figure]} ${sign} ${bound}`,
      show(value),
      verdict,
      result.commit,
    ]),
  );
  return table(['Workload', 'Target', 'Measured', 'Verdict', 'Commit'], rows);
}
