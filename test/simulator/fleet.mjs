// The app: processes that each open a client and run a few callers.
import { CONTESTS } from './workloads/contests.mjs';
import { WORKLOADS } from './workloads/index.mjs';
import { SimulatedProcess } from './world/process.mjs';
import { random } from './world/random.mjs';
import { sleep } from './world/timers.mjs';
import { world } from './world/world.mjs';

export class Fleet {
  /** The live ones. One that ends is replaced in its slot. */
  processes = [];
  #started = 0;

  constructor(run) {
    this.run = run;
  }

  get isResting() {
    return this.processes.every(({ isResting, closingSince }) => isResting && closingSince === undefined);
  }

  start() {
    this.run.plan.latencies.forEach((_, slot) => this.#spawn(slot));
  }

  kill(process) {
    process.kill();
    this.run.ledger.bury(process);
    this.#spawn(this.processes.indexOf(process));
  }

  shutDown(process) {
    if (process.closingSince !== undefined || !process.locks) return;
    process.run(async () => {
      const holds = [...this.run.ledger.holds].filter((hold) => hold.process === process);
      const { since, endedAt } = await this.close(process);
      const { isCalm, client } = this.run.plan;
      // The key of a body that outlasts its hold is left to expire.
      const keptEveryHold = holds.every(({ lostAt, kind }) => lostAt === undefined || kind === 'leader');
      process.leftNothing = isCalm && keptEveryHold && endedAt - since < client.shutdownTimeout - 2;
      world.after(random.spread(1, 100), () => process.isDead || this.kill(process));
    });
  }

  close(process) {
    process.closingSince ??= world.now;
    return this.run.ledger.track({ kind: 'shutdown', resources: [], isWaiting: false }, () =>
      Promise.all(process.clients.map((client) => client.shutdown())),
    );
  }

  #spawn(slot) {
    const { plan, library, servers, network } = this.run;
    const process = new SimulatedProcess(++this.#started, plan.latencies[slot], network);
    this.processes[slot] = process;
    const connect = ({ port, prefix }) =>
      library.Redisson.create({
        address: `redis://127.0.0.1:${port}`,
        lazyInitialization: true,
        ...(prefix && { keyPrefix: prefix }),
        ...plan.client,
      });
    const main = async () => {
      process.clients = await Promise.all(servers.map(connect));
      process.locks = new library.LockService(process.clients[0]);
      await Promise.all(Array.from({ length: plan.callersPerProcess }, () => this.#caller(process, slot)));
      process.isResting = true;
    };
    world.at(world.now + random.between(0, 5), main, process);
  }

  async #caller(process, slot) {
    const { plan } = this.run;
    const app = { ...this.run, process, locks: process.locks, client: process.clients[0] };
    // Every role in a contest is played by at least one process.
    const roles = CONTESTS[plan.contest];
    const workloads = roles ? [roles[slot] ?? random.pick(roles)] : plan.workloads.map((name) => WORKLOADS[name]);
    for (let calls = 0; calls < plan.callsPerCaller; calls++) {
      if (plan.longestThought > 0 && random.chance(0.7)) await sleep(random.spread(1, plan.longestThought));
      if (world.now > plan.span || process.closingSince !== undefined) return;
      await random.pick(workloads)(app);
    }
  }
}
