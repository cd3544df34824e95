import { PROCESS_FAULTS, SERVER_FAULTS } from './faults.mjs';
import { PACKET_FAULTS } from './network/network.mjs';

const SHOWN = 3;
const FAULTS = [
  ...Object.keys({ ...PROCESS_FAULTS, ...SERVER_FAULTS, ...PACKET_FAULTS }),
  'frozen',
  'delay',
  'lost message',
];
const KINDS = 'plain fair fenced read write multi red permit semaphore expirable load leader resume'.split(' ');

const figure = (number) => Math.round(number).toLocaleString('en-US');
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

function add(totals, counts) {
  for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
}

export function replayCommand(seed, { plant, givenLibrary }) {
  const flags = [plant && `--plant '${plant}'`, givenLibrary && `--library ${givenLibrary}`];
  return ['npm run simulate --', `--seed ${seed} --trace`, ...flags.filter(Boolean)].join(' ');
}

/** The outcomes of many seeds, with like failures together. */
export class Report {
  #counts = { seeds: 0 };
  #faults = {};
  #kinds = {};
  #failures = new Map();

  get hasFailures() {
    return this.#failures.size > 0;
  }

  /** The faults that never struck, and the kinds that were never held. */
  get gaps() {
    return [...FAULTS.filter((fault) => !this.#faults[fault]), ...KINDS.filter((kind) => !this.#kinds[kind])];
  }

  add(seed, { violation, counts, faults, kinds }) {
    add(this.#kinds, kinds);
    add(this.#counts, { seeds: 1, ...counts });
    add(this.#faults, faults);
    if (!violation) return;
    const sort = `${violation.invariant}, for ${/\((\w+) /.exec(violation.detail)?.[1] ?? 'the run'}`;
    this.#failures.set(sort, [...(this.#failures.get(sort) ?? []), { seed, ...violation }]);
  }

  print(settings, cpuSeconds) {
    for (const [sort, failures] of [...this.#failures].sort()) {
      console.error(`\nBROKEN in ${failures.length} of ${this.#counts.seeds}: ${sort}`);
      // The shortest histories are the easiest to read.
      const shown = failures.sort((a, b) => a.time - b.time).slice(0, SHOWN);
      for (const { seed, time, detail } of shown) console.error(`  seed ${seed}, at ${figure(time)} ms: ${detail}`);
      console.error(`  ${replayCommand(shown[0].seed, settings)}`);
    }
    const { seeds, calls, holds, seconds } = this.#counts;
    console.error(
      `\n${figure(seeds)} seeds: ${figure(calls)} calls, ${figure(holds)} holds and ${figure(sum(this.#faults))} faults ` +
        `in ${figure(seconds)} simulated seconds. That took ${figure(cpuSeconds)} s of CPU, Redis's included: ` +
        `${figure((60 * seeds) / cpuSeconds)} seeds a minute.`,
    );
  }
}
