import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { killChild, spawnChild } from '../scripts/redis-server.mjs';
import { ROOT } from '../scripts/run.mjs';
import { classPathOf } from '../test/java/redisson.mjs';
import { times } from '../test/support/wait.mjs';

export const JAVA_VERSION = '4.8.0';
/** Time for every process to hear of a task before it starts. */
const LEAD = 20;
const NODE_FLAGS = [
  '--expose-gc',
  // A million held locks need more heap than Node allows on a small machine.
  '--max-old-space-size=8192',
  // A release must load this checkout's ioredis, even if .tools links to another's.
  '--preserve-symlinks',
];

/** A contestant's processes. They last from round to round, and so stay warm. */
export class Team {
  #members = [];

  constructor(name, setup, node) {
    this.name = name;
    this.setup = setup;
    this.node = node;
  }

  get size() {
    return this.#members.length;
  }

  async growTo(size) {
    await times(size - this.size, () => this.#recruit());
  }

  /** Gives each of `tasks` to a process of its own, all starting together, and fails after `limit` milliseconds. */
  async run(tasks, limit) {
    await this.growTo(tasks.length);
    const startAt = Date.now() + (tasks.length > 1 ? LEAD : 0);
    const answers = tasks.map(([task, ...args], i) => {
      this.#members[i].child.stdin.write(`${[task, startAt, ...args].join(' ')}\n`);
      return this.#members[i].answer();
    });
    const timer = new AbortController();
    const hang = sleep(limit, undefined, timer).then(() =>
      Promise.reject(new Error(`not done in ${Math.round(limit / 1000)} s`)),
    );
    return Promise.race([Promise.all(answers), hang]).finally(() => timer.abort());
  }

  async disband() {
    await Promise.all(this.#members.splice(0).map(({ child }) => killChild(child)));
  }

  async #recruit() {
    const flags = [...NODE_FLAGS, ...(process.env.BENCH_NODE_FLAGS?.split(' ') ?? [])];
    const [command, ...args] =
      this.name === 'java'
        ? ['java', '-Xmx1g', '-cp', classPathOf(JAVA_VERSION), 'Bench', ...this.setup.ports]
        : [this.node, ...flags, 'bench/worker.mjs', this.name, JSON.stringify(this.setup)];
    const child = spawnChild(command, args, { cwd: ROOT });
    let log = '';
    child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-2000)));
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const answer = async () => {
      const { value, done } = await lines.next();
      if (done) throw new Error(`crashed: ${/^\w*(Error|Exception).*/m.exec(log)?.[0].slice(0, 80) ?? 'no message'}`);
      if (!value.startsWith('{')) return answer();
      const result = JSON.parse(value);
      if (result.error) throw new Error(`failed: ${result.error.slice(0, 80)}`);
      return result;
    };
    this.#members.push({ child, answer });
    await answer();
  }
}
