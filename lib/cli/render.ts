import { printable, quote } from '../core/base/text.js';
import type { Holder, LockReport, Party, Waiting } from '../inspection/report.js';
import type { Cycle } from '../presence/deadlock/graph.js';
import { isAllLoads, storyOf } from '../presence/deadlock/story.js';

function showParty({ id, runtime, host, pid, detached }: Partial<Party>): string {
  if (detached) return 'detached';
  return printable(host === undefined ? `${runtime} ${id}` : `${host} pid ${pid}`);
}

const showTtl = (ttl: number) => (ttl < 0 ? 'none' : `${(ttl / 1000).toFixed(1)} s`);

function showAge(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 2) return showTtl(ms);
  return minutes < 120 ? `${minutes} min` : `${(minutes / 60).toFixed(1)} h`;
}

function showWait({ label, traceId, waitedFor, ...party }: Waiting): string {
  return [
    `${showParty(party)}, for ${showAge(waitedFor)}`,
    label === undefined ? '' : `, in ${quote(label)}`,
    traceId === undefined ? '' : `, trace ${printable(traceId)}`,
  ].join('');
}

function table(rows: string[][]): string {
  const widths = rows[0].map((_, column) => rows.reduce((widest, row) => Math.max(widest, row[column].length), 0));
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

export function renderJson(value: unknown): string {
  return printable(JSON.stringify(value));
}

export function renderList(reports: readonly LockReport[]): string {
  if (reports.length === 0) return 'No locks are held.';
  const rows = reports.map(({ name, kind, holders, ttl, queueLength, waiters }) => [
    printable(name),
    kind,
    showParty(holders[0]) + (holders.length > 1 ? ` (+${holders.length - 1})` : ''),
    showTtl(ttl),
    kind === 'fair' ? String(queueLength) : '-',
    holders[0].heldFor === undefined ? '-' : showAge(holders[0].heldFor),
    String(waiters),
    printable(holders[0].label ?? '-'),
    printable(holders[0].traceId ?? '-'),
  ]);
  return table([['NAME', 'KIND', 'HOLDER', 'TTL', 'QUEUE', 'AGE', 'WAITERS', 'LABEL', 'TRACE'], ...rows]);
}

export function renderLock(report: LockReport): string {
  const { name, kind, holders, ttl, queueLength, queue, token, waiters, waiting } = report;
  const withId = (party: Party) => showParty(party) + (party.runtime === 'node' ? ` (${printable(party.id)})` : '');
  const rowsOf = (holder: Holder) => {
    const { heldFor, label, traceId } = holder;
    return [
      ['Holder', withId(holder)],
      ...(heldFor === undefined ? [] : [['  Held for', showAge(heldFor)]]),
      ...(label === undefined ? [] : [['  Label', printable(label)]]),
      ...(traceId === undefined ? [] : [['  Trace', printable(traceId)]]),
    ];
  };
  return table([
    ['Name', printable(name)],
    ['Kind', kind],
    ...(holders.length > 0 ? [...holders.flatMap(rowsOf), ['TTL', showTtl(ttl)]] : [['Holder', 'nobody']]),
    ...(token === undefined ? [] : [['Last token', String(token)]]),
    ...(queueLength > 0
      ? [['Queue', String(queueLength)], ...queue.map((waiter, i) => [`  ${i + 1}`, withId(waiter)])]
      : []),
    ...(waiters > 0 ? [['Waiters', String(waiters)], ...waiting.map((waiter) => ['', showWait(waiter)])] : []),
  ]);
}

export function renderDeadlocks(cycles: readonly Cycle[]): string {
  if (cycles.length === 0) return 'No deadlocks.';
  const stories = cycles.map((cycle, i) => [`Deadlock ${i + 1}:`, ...storyOf(cycle)].join('\n  '));
  const advice = cycles.map((cycle) =>
    isAllLoads(cycle)
      ? 'To end one between loads, call LockService.forget with one of its names.'
      : 'To end one, unlock one of its names. That holder will lose its lock.',
  );
  return [...stories, ...new Set(advice)].join('\n\n');
}
