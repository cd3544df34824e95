// What this library aims for, by the id of a row in the plan. Each bounds one of its figures.
import { LATEST_RELEASE, OURS } from './contestants.mjs';
import { PUBLISHED_NODE } from './plan.mjs';

const atLeast = (figure, bound) => ({ figure, bound, sign: '≥', holds: (value) => value >= bound });
const atMost = (figure, bound) => ({ figure, bound, sign: '≤', holds: (value) => value <= bound });

const speed = (bound) => atLeast('speedRatio', bound);
const p99 = (bound) => atMost('p99Ratio', bound);
const share = (bound) => atLeast('share', bound);
const NO_SLOWER = atLeast(LATEST_RELEASE, 1);

const TARGETS = {
  solo: [speed(0.85), NO_SLOWER],
  spread: [speed(2.3), NO_SLOWER],
  hot: [speed(2), p99(0.15), share(0.9), NO_SLOWER],
  stampede: [NO_SLOWER],
  'flight-stampede': [NO_SLOWER],
  'hot-delayed': [speed(1.4)],
  'sparse-delayed': [speed(0.9), p99(0.25)],
  'crowd-delayed': [speed(0.9), p99(0.4), share(0.8)],
  'pool-delayed': [speed(0.9), p99(0.4), share(0.8), atMost('commands', 70)],
  'steady-delayed': [p99(0.5)],
  'solo-cluster': [speed(0.75)],
  'spread-cluster': [speed(0.85)],
  million: [atMost('lost', 0)],
};

/** The median decides. A verdict also says if the bound lies between the quartiles, as another run may then differ. */
function verdictOf({ holds }, value) {
  if (value === undefined) return 'not measured';
  const { median = value, low = value, high = value } = value;
  return `${holds(median) ? 'met' : 'missed'}${holds(low) === holds(high) ? '' : ', within the spread'}`;
}

/** Targets are set for the published version of Node. */
export function judge({ id, node, scale, figures: { [OURS]: own } }) {
  if (!own || node !== PUBLISHED_NODE) return [];
  return (TARGETS[id] ?? []).map((target) => {
    const value = own[target.figure];
    const verdict = own.error ? `missed: ${own.error}` : verdictOf(target, value);
    return { ...target, value, verdict: scale === 1 ? verdict : `${verdict} (at scale ${scale})` };
  });
}
