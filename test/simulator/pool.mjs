import { fork } from 'node:child_process';

const WORKER = new URL('worker.mjs', import.meta.url);

/** One worker process, with a Redis of its own. It ends when this process does. */
class Worker {
  cpuSeconds = 0;
  #child;
  #pending;

  constructor(settings) {
    const execArgv = [...process.execArgv, '--max-semi-space-size=64'];
    this.#child = fork(WORKER, [JSON.stringify(settings)], { execArgv });
    this.#child.on('message', (message) => this.#pending.resolve(message));
    this.#child.on('exit', (code, signal) => this.#pending.reject(new Error(`A worker ended with ${signal ?? code}.`)));
    this.ready = this.#answer();
  }

  /** See `runSeed` in worker.mjs. */
  async run(task) {
    this.#child.send(task);
    const outcome = await this.#answer();
    if (outcome.crash) throw new Error(outcome.crash);
    this.cpuSeconds = outcome.cpu;
    return outcome;
  }

  stop() {
    this.#child.disconnect();
  }

  #answer() {
    return new Promise((resolve, reject) => (this.#pending = { resolve, reject }));
  }
}

/** Shares `tasks` out among `jobs` workers, and gives the CPU time that they took. */
export async function inWorkers(settings, tasks, perform) {
  const queue = tasks[Symbol.iterator]();
  const workers = Array.from({ length: settings.jobs }, () => new Worker(settings));
  const drain = async (worker) => {
    await worker.ready;
    for (const task of queue) await perform(worker, task);
    worker.stop();
  };
  await Promise.all(workers.map(drain));
  return workers.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0);
}
