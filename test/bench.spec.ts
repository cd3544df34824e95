import { readOptions } from '../bench/options.mjs';
import { summarize } from '../bench/ratios.mjs';
import { judge } from '../bench/targets.mjs';

const played = (...rates) => ({ rounds: rates.map((rate) => rate && { rate }) });
const verdicts = (id, ours) => judge({ id, node: 24, scale: 1, figures: { ours } }).map(({ verdict }) => verdict);
const playersOf = (...args) =>
  readOptions(args).plan.map(({ id, players }) => [id, ...players.map(({ name }) => name)]);

describe('the benchmark', () => {
  it('takes the median of the ratios of paired rounds, and not the ratio of medians', () => {
    const { ours } = summarize({ ours: played(10, 300, 40), 'redis-semaphore': played(10, 100, 200) });
    expect(ours.speedRatio).toEqual({ median: 1, low: 0.6, high: 2 });
  });

  it('compares with the faster peer, in the rounds that both played', () => {
    const { ours } = summarize({
      ours: played(1, 100, 1, 100),
      'redis-semaphore': played(undefined, 20, undefined, 20),
      pipelined: played(undefined, 50, undefined, 50),
    });
    expect(ours.speedRatio.median).toBe(2);
  });

  it('judges a target by the median, and never counts a failure or a gap as met', () => {
    const around = (median) => ({ speedRatio: { median, low: median - 0.02, high: median + 0.02 } });
    expect(verdicts('solo-cluster', around(0.8))).toEqual(['met']);
    expect(verdicts('solo-cluster', around(0.74))).toEqual(['missed, within the spread']);
    expect(verdicts('solo-cluster', {})).toEqual(['not measured']);
    expect(verdicts('million', { lost: 1 })).toEqual(['missed']);
    expect(verdicts('million', { error: 'crashed' })).toEqual(['missed: crashed']);
  });

  it('plays the chosen contestants and releases in the chosen workloads', () => {
    expect(playersOf('--workloads', 'pool', '--contestants', 'ours,pipelined', '--released', 'both')).toEqual([
      ['pool-delayed', 'ours', 'df2dd8f', '0acadfc', 'pipelined'],
    ]);
  });

  it('refuses an unknown name, and publishing a shrunken run', () => {
    expect(() => readOptions(['--workloads', 'sol'])).toThrow('--workloads has no "sol"');
    expect(() => readOptions(['--write', '--scale', '0.1'])).toThrow('cannot take --scale');
  });
});
