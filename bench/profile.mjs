// CPU profiles of a contestant's processes, over the measured rounds only.
import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { pathToFileURL } from 'node:url';
import { ROOT } from '../scripts/run.mjs';
import { GRACE } from './measure.mjs';
import { table } from './report.mjs';

const SAMPLING_MICROSECONDS = 200;

/** What a worker can be asked to do. */
export function profileTasks() {
  const session = new Session();
  return {
    async startProfile() {
      session.connect();
      await session.post('Profiler.enable');
      await session.post('Profiler.setSamplingInterval', { interval: SAMPLING_MICROSECONDS });
      await session.post('Profiler.start');
      return {};
    },
    stopProfile: () => session.post('Profiler.stop'),
  };
}

const askAll = (team, task) => team.run(Array(Math.max(team.size, 1)).fill([task]), 6 * GRACE);

export const startProfile = (team) => askAll(team, 'startProfile');

function top(heading, nodes, keyOf, count) {
  const hits = new Map();
  for (const { callFrame, hitCount } of nodes) hits.set(keyOf(callFrame), (hits.get(keyOf(callFrame)) ?? 0) + hitCount);
  const all = nodes.reduce((sum, { hitCount }) => sum + hitCount, 0);
  const rows = [...hits].sort(([, a], [, b]) => b - a).slice(0, count);
  return table(
    [heading, 'Own time, %'],
    rows.map(([key, own]) => [key, ((100 * own) / all).toFixed(1)]),
  );
}

/** Saves the first process's profile as `file`, and gives the top functions and files of all the processes. */
export async function stopProfile(team, file) {
  const profiles = (await askAll(team, 'stopProfile')).map(({ profile }) => profile);
  writeFileSync(file, JSON.stringify(profiles[0]));
  const busy = profiles.flatMap(({ nodes }) => nodes).filter(({ callFrame }) => callFrame.functionName !== '(idle)');
  const pathOf = ({ url }) => url.replace(pathToFileURL(ROOT).href, '').replace(/.*node_modules\//, '');
  const functionOf = (frame) =>
    `${frame.functionName || '(anonymous)'} ${frame.url && `${pathOf(frame)}:${frame.lineNumber + 1}`}`;
  return [
    top('Function', busy, functionOf, 30),
    top('File', busy, (frame) => pathOf(frame) || frame.functionName, 20),
    `Chrome's DevTools can open ${file}.\n`,
  ].join('\n');
}
