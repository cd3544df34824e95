// The command line, and the part of the plan that it chooses.
import { parseArgs } from 'node:util';
import { RELEASES } from '../scripts/builds.mjs';
import { isOnPath } from '../scripts/run.mjs';
import { CONTESTANTS, OURS, PEERS } from './contestants.mjs';
import { PLAN } from './plan.mjs';
import { WORKLOADS } from './workloads.mjs';

const OPTIONS = {
  workloads: { type: 'string' },
  contestants: { type: 'string' },
  released: { type: 'string' },
  rounds: { type: 'string' },
  node: { type: 'string' },
  scale: { type: 'string' },
  profile: { type: 'boolean' },
  write: { type: 'boolean' },
};
/** Each of these would store a table that is not the one that the docs describe. */
const UNPUBLISHABLE = ['contestants', 'node', 'scale', 'profile'];

function listOf(option, text, known) {
  const names = text?.split(',');
  const unknown = names?.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`--${option} has no "${unknown}". Choose from ${known.join(', ')}.`);
  return names;
}

/** A row goes by its id, by its pass, or by its workload if that runs in one pass only. */
function namesOf({ id, pass, workload }) {
  const isUnique = pass !== 'growth' && PLAN.filter((entry) => entry.workload === workload).length === 1;
  return [id, pass, ...(isUnique ? [workload] : [])];
}

export function readOptions(args) {
  const { values } = parseArgs({ args, options: OPTIONS });
  for (const option of ['rounds', 'node'])
    if (!/^[1-9]\d*$/.test(values[option] ?? '1')) throw new Error(`--${option} must be a whole number, 1 or more.`);
  const scale = Number(values.scale ?? 1);
  if (!(scale >= 0.01 && scale <= 10)) throw new Error('--scale must be a number from 0.01 to 10.');
  const clash = values.write && UNPUBLISHABLE.find((option) => values[option] !== undefined);
  if (clash) throw new Error(`--write stores whole tables of the published set-up, so it cannot take --${clash}.`);

  const workloads = listOf('workloads', values.workloads, [...new Set(PLAN.flatMap(namesOf))]);
  const named = listOf('contestants', values.contestants, Object.keys(CONTESTANTS)) ?? (values.profile && [OURS]);
  const released = listOf('released', values.released, [...RELEASES, 'both']) ?? [];
  const releases = RELEASES.filter(
    (commit) => released.includes('both') || [...released, ...(named || [])].includes(commit),
  );
  const hasJava = isOnPath('javac') && isOnPath('mvn');

  function playersOf(entry) {
    const rounds = WORKLOADS[entry.workload].playsOnce ? 1 : Number(values.rounds ?? entry.rounds);
    const compared = entry.compared.filter((name) => !(released.length > 0 && RELEASES.includes(name)));
    const all = new Set([OURS, ...releases, ...compared, ...entry.peers, ...entry.others]);
    const roundsOf = (name) => {
      if (PEERS.includes(name)) return entry.peerRounds ?? rounds;
      return entry.others.includes(name) && !named ? entry.otherRounds : rounds;
    };
    return [...all]
      .filter((name) => (!named || named.includes(name) || releases.includes(name)) && (name !== 'java' || hasJava))
      .map((name) => ({ name, rounds: Math.min(roundsOf(name), rounds) }));
  }

  const plan = PLAN.filter((entry) => !workloads || namesOf(entry).some((name) => workloads.includes(name)))
    .map((entry) => ({ ...entry, node: Number(values.node ?? entry.node), players: playersOf(entry) }))
    .filter(({ players }) => players.length > 0);
  if (plan.length === 0) throw new Error('Those contestants play in none of those workloads. See bench/plan.mjs.');
  return { plan, scale, profile: values.profile, write: values.write };
}
