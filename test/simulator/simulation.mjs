// One seed, from its plan to its verdict. Start reading here.
import { scheduleFaults, Trouble } from './faults.mjs';
import { Fleet } from './fleet.mjs';
import { INVARIANTS } from './invariants/index.mjs';
import { Ledger } from './ledger.mjs';
import { Network } from './network/network.mjs';
import { drawPlan } from './plan.mjs';
import { createResources } from './resources.mjs';
import { SimulatedServer } from './server/server.mjs';
import { world } from './world/world.mjs';

const TICK = 50;
/** Long enough for a clean-up in the background, and for a detached lock or a `holdAtLeast` to run out. */
const TIME_TO_TIDY = 2500;

function createServers({ workloads, hasReplica }, redis) {
  const names = workloads.includes('red') ? ['redis', 'red1', 'red2', 'red3'] : ['redis'];
  return names.map(
    (name, i) => new SimulatedServer(redis, { name, port: i + 1, prefix: i ? `${name}:` : '', hasReplica }),
  );
}

/** Emits `tick` while the callers work, `rest` once nothing has happened for a while, and then `closed`. */
function conduct(run) {
  const { plan, ledger, fleet } = run;
  const tick = () => {
    ledger.emit('tick');
    const isBusy = !fleet.isResting || ledger.calls.size + ledger.holds.size > 0;
    if (isBusy || ((!plan.isCalm || plan.shutdowns > 0) && world.now < plan.span)) world.after(TICK, tick);
    else world.at(Math.max(world.now, run.recoveredAt()) + TIME_TO_TIDY, rest);
  };
  const rest = () => {
    ledger.emit('rest');
    for (const process of fleet.processes) process.run(() => fleet.close(process));
    world.after(plan.client.shutdownTimeout + 100, () => {
      ledger.emit('closed');
      world.isOver = true;
    });
  };
  tick();
}

/** `lines`, if given, receives the trace. */
export async function simulate(seed, { library, redis, focus, lines }) {
  world.reset(lines);
  redis.reset();
  const plan = drawPlan(seed, focus);
  if (lines) world.trace('PLAN', JSON.stringify(plan));

  const servers = createServers(plan, redis);
  const trouble = new Trouble();
  const run = {
    plan,
    library,
    redis,
    servers,
    trouble,
    network: new Network(servers, plan.weather, trouble),
    ledger: new Ledger(servers),
    resources: createResources(plan, redis),
    /** When every client has noticed that the faults are over: a silent socket takes two timeouts, then a back-off. */
    recoveredAt: () => trouble.until + 2 * plan.client.responseTimeout + 1000,
  };
  run.fleet = new Fleet(run);

  for (const [name, watch] of Object.entries(INVARIANTS)) {
    const listeners = watch(run, (detail) => world.fail(name, detail));
    for (const [event, listener] of Object.entries(listeners)) run.ledger.on(event, listener);
  }
  run.fleet.start();
  scheduleFaults(run);
  conduct(run);
  await world.run();

  const counts = { ...run.ledger.totals, seconds: world.now / 1000 };
  return { violation: world.violation, counts, faults: trouble.counts, kinds: run.ledger.heldKinds };
}
