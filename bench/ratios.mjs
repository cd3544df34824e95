// From each contestant's rounds to its medians, and to ratios that pair rounds played moments apart.
import { RELEASES } from '../scripts/builds.mjs';
import { PEERS } from './contestants.mjs';

const round4 = (number) => Number(number.toPrecision(4));

/** The median, and the quartiles as `low` and `high`. */
function quartiles(numbers) {
  const sorted = numbers.filter(Number.isFinite).sort((a, b) => a - b);
  if (sorted.length === 0) return undefined;
  const at = (fraction) => {
    const place = fraction * (sorted.length - 1);
    const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
    return round4(below + (above - below) * (place % 1));
  };
  return { median: at(0.5), low: at(0.25), high: at(0.75) };
}

const speedOf = ({ rate, hitRate, time }) => rate ?? hitRate ?? 1 / time;
const p99Of = ({ p99 }) => p99;

function paired(own, other, figureOf) {
  return other && quartiles(own.map((round, i) => (other[i] ? figureOf(round) / figureOf(other[i]) : NaN)));
}

/** The rounds of the faster redis-semaphore set-up. At a fixed rate of calls, that is the one that waits less. */
function fasterPeer(outcomes) {
  const [first, second] = PEERS.map((name) => outcomes[name])
    .filter((outcome) => outcome && !outcome.error)
    .map(({ rounds }) => rounds);
  if (!second) return first;
  const lead = paired(second, first, speedOf) ?? paired(first, second, p99Of);
  return lead?.median > 1 ? second : first;
}

function medians(rounds) {
  const played = rounds.filter(Boolean);
  const figureOf = (key) => {
    const values = played.map((round) => round[key]);
    // One lost lock in one round matters.
    return key === 'lost' ? Math.max(...values) : quartiles(values)?.median;
  };
  return { rounds: played.length, ...Object.fromEntries(Object.keys(played[0]).map((key) => [key, figureOf(key)])) };
}

/** Each contestant's `error`, or its figures. A speed against a release stands under that release's commit. */
export function summarize(outcomes) {
  const peer = fasterPeer(outcomes);
  const releases = RELEASES.filter((commit) => outcomes[commit] && !outcomes[commit].error);
  const figuresOf = (rounds) => ({
    ...medians(rounds),
    speedRatio: paired(rounds, peer, speedOf),
    p99Ratio: paired(rounds, peer, p99Of),
    ...Object.fromEntries(releases.map((commit) => [commit, paired(rounds, outcomes[commit].rounds, speedOf)])),
  });
  return Object.fromEntries(
    Object.entries(outcomes).map(([name, { error, rounds }]) => [name, error ? { error } : figuresOf(rounds)]),
  );
}
