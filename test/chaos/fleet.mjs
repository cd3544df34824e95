import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { killChild, spawnChild } from '../../scripts/redis-server.mjs';
import { FaultProxy } from '../support/proxy.mjs';

export const LEASE = 1000;
const TIME_TO_FINISH = 30_000;

/** The worker processes, each behind a fault proxy of its own. */
export class Fleet {
  workers = [];
  killed = [];
  crashes = [];
  /** Called with a worker that reads the store, and so holds the fenced lock. */
  onRead = undefined;
  #folder = mkdtempSync(join(tmpdir(), 'chaos-'));
  #started = 0;

  constructor(redis, store, { seed, kinds, sabotage }) {
    Object.assign(this, { redis, store, seed, kinds, sabotage });
  }

  async add() {
    const label = `p${++this.#started}`;
    const proxy = new FaultProxy();
    const options = {
      ...(await this.redis.options(proxy)),
      lockWatchdogTimeout: LEASE,
      responseTimeout: 500,
      slavesSyncTimeout: 300,
      ...this.sabotage?.(label),
    };
    const task = { label, options, kinds: this.kinds, seed: `${this.seed} ${label}`, file: join(this.#folder, label) };
    const child = spawnChild(process.execPath, ['test/chaos/worker.mjs', JSON.stringify(task)], {
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    const worker = { label, child, proxy, exited: once(child, 'exit') };
    child.on('exit', (code) => code && this.crashes.push(`${label} exited with code ${code}`));
    child.on('message', (request) => {
      if (request.version === undefined) this.onRead?.(worker);
      child.send(this.store.serve(request), () => undefined);
    });
    this.workers.push(worker);
  }

  async replace(worker) {
    this.killed.push(worker.label);
    this.workers.splice(this.workers.indexOf(worker), 1);
    await killChild(worker.child);
    worker.proxy.close();
    await this.add();
  }

  /** Lets every call finish, and gives the events of the whole run. */
  async finish() {
    for (const { child } of this.workers) child.send('stop', () => undefined);
    await Promise.race([
      Promise.all(this.workers.map(({ exited }) => exited)),
      sleep(TIME_TO_FINISH, undefined, { ref: false }),
    ]);
    const lines = readdirSync(this.#folder).flatMap((file) =>
      readFileSync(join(this.#folder, file), 'utf8').split('\n').slice(0, -1),
    );
    return lines.map((line) => JSON.parse(line));
  }

  async close() {
    for (const { child, proxy } of this.workers) await killChild(child).then(() => proxy.close());
    rmSync(this.#folder, { recursive: true });
  }
}
