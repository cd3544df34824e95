import { parseArgs } from 'node:util';
import { buildRelease, RELEASES } from '../../scripts/builds.mjs';
import { main } from '../../scripts/run.mjs';
import { DEPLOYMENTS } from './deployments.mjs';
import { FAULTS } from './nemesis.mjs';
import { runTrial } from './trial.mjs';
import { WORKLOADS } from './workloads/index.mjs';

const text = { type: 'string' };
const OPTIONS = {
  /** Goes on, with one seed after another, until this many holds have been checked. */
  holds: text,
  seed: text,
  /** How long the faults last in each trial. */
  seconds: text,
  /** These three take lists, with commas. */
  deployments: text,
  workloads: text,
  faults: text,
  /** The milliseconds for which every reply is held. */
  latency: text,
  /** The number of calls in a burst. */
  burst: text,
  /** The commit of a release to run instead of this code. */
  released: text,
};

/** Each breaks something on purpose, and the checker must then report its `violation`. */
const CONTROLS = [
  {
    title: 'a broken lock, with a key for each process',
    violation: 'overlap',
    plan: { workloads: ['short'], faults: ['flush scripts'], seconds: 3, sabotage: (label) => ({ keyPrefix: label }) },
  },
  {
    title: 'pauses, with the store ignoring tokens',
    violation: 'lost write',
    plan: { workloads: ['fencing'], faults: ['pause'], seconds: 3, ignoresTokens: true },
  },
];

function planOf(values) {
  function number(option, fallback) {
    if (!/^\d+$/.test(values[option] ?? '0')) throw new Error(`--${option} must be a whole number.`);
    return Number(values[option] ?? fallback);
  }
  function list(option, known, fallback) {
    const names = values[option]?.split(',') ?? fallback;
    if (names?.some((name) => !known.includes(name))) throw new Error(`--${option} takes ${known.join(', ')}.`);
    return names;
  }
  const holds = number('holds', 0);
  const isInBuild = (name) =>
    !values.released || RELEASES.indexOf(WORKLOADS[name].since) <= RELEASES.indexOf(values.released);
  const workloads = Object.keys(WORKLOADS).filter(isInBuild);
  const faults = Object.keys(Object.assign({}, FAULTS, ...Object.values(DEPLOYMENTS).map(({ faults }) => faults)));
  return {
    holds,
    build: values.released ?? 'current',
    seed: number('seed', 1),
    seconds: number('seconds', holds > 0 ? 60 : 25),
    latency: number('latency', holds > 0 ? 0 : 5),
    burst: number('burst', 5000),
    deployments: list('deployments', Object.keys(DEPLOYMENTS), ['sentinel', 'cluster']),
    // Short holds use all the CPU there is, which is worth it only when the aim is their number.
    workloads: list('workloads', workloads, holds > 0 ? workloads : workloads.filter((name) => name !== 'short')),
    faults: list('faults', faults, undefined),
  };
}

async function report(title, plan) {
  const { struck, run, holds, violations } = await runTrial(plan);
  const tally = (counts) => counts.map((entry) => entry.join(' ')).join(', ') || 'none';
  const losses = run.calls.filter(({ enter, error }) => enter && error === 'LOCK_LOST').length;
  console.log(`${title}
  faults:     ${tally(Object.entries(struck))}
  holds:      ${holds} checked; ${losses} holders were told of a loss
  writes:     ${run.store.acknowledged.length} acknowledged, ${run.store.refused} refused for a stale token
  violations: ${tally(Object.entries(violations).map(([name, list]) => [name, list.length]))}`);
  return { holds, violations, faults: Object.values(struck).reduce((total, count) => total + count, 0) };
}

await main(async () => {
  const { values } = parseArgs({ options: OPTIONS });
  if (values.released !== undefined) buildRelease(values.released);
  const plan = planOf(values);

  const total = { holds: 0, faults: 0 };
  const { deployments } = plan;
  for (let i = 0; i < deployments.length || total.holds < plan.holds; i++) {
    const [deployment, seed] = [deployments[i % deployments.length], plan.seed + i];
    const { holds, faults, violations } = await report(`On ${deployment}, seed ${seed}`, { ...plan, deployment, seed });
    const examples = Object.entries(violations).flatMap(([title, list]) =>
      list.slice(0, 5).map((line) => `${title}: ${line}`),
    );
    if (examples.length > 0) throw new Error(examples.join('\n'));
    total.holds += holds;
    total.faults += faults;
  }

  for (const { title, violation, plan: changes } of CONTROLS) {
    const { violations } = await report(`Control: ${title}`, {
      ...plan,
      deployment: 'single',
      isControl: true,
      ...changes,
    });
    if (!violations[violation]) throw new Error(`The checker found no ${violation} in a control that must have one.`);
  }
  const summary = `${total.holds.toLocaleString('en-US')} holds and ${total.faults} faults`;
  console.log(`No violations in ${summary}, and the checker caught the controls (${Math.round(process.uptime())} s).`);
});
