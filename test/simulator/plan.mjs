// What a seed decides before its run starts. Most features are off in most runs, so that each gets runs to itself.
import { PROCESS_FAULTS, SERVER_FAULTS } from './faults.mjs';
import { PACKET_FAULTS } from './network/network.mjs';
import { CONTESTS } from './workloads/contests.mjs';
import { WORKLOADS } from './workloads/index.mjs';
import { EXTRAS } from './workloads/options.mjs';
import { random } from './world/random.mjs';

const { chance, integer, pick, some, spread } = random;
const FAULTS = Object.keys({ ...PROCESS_FAULTS, ...SERVER_FAULTS });

const WIPES = ['restart without data', 'eviction'];

/** Callers that think, hold and give up at random. */
function ordinaryPlan() {
  const latency = pick([0.2, 0.2, 2, 10]);
  const checksReplica = chance(0.35);
  return {
    workloads: some(Object.keys(WORKLOADS), 0.07),
    extras: EXTRAS.filter(() => chance(0.3)),
    /** Calls begin, and faults strike, for this long. */
    span: pick([1000, 2000, 4000]),
    /** One for each process. */
    latencies: Array.from({ length: integer(2, 4) }, () => latency * spread(0.3, 2)),
    callersPerProcess: integer(1, 3),
    callsPerCaller: pick([5, 12, 25]),
    longestHold: pick([4, 40, 200, 2000]),
    longestThought: pick([10, 100, 800]),
    permits: integer(1, 4),
    flight: {
      ttl: pick([0, 5, 5, 200, 3000]),
      refresh: pick(['background', 'inline']),
      staleFor: pick([0, 2000]),
      ...(chance(0.1) && { onUnavailable: 'load' }),
    },
    hasReplica: checksReplica && chance(0.8),
    client: {
      lockWatchdogTimeout: pick([300, 1000, 3000, 30_000, 30_000]),
      responseTimeout: pick([300, 300, 1000, 3000]),
      outageTimeout: pick([1000, 3000, 15_000]),
      shutdownTimeout: pick([100, 2000]),
      checkLockSyncedSlaves: checksReplica,
      slavesSyncTimeout: 200,
      ...(chance(0.3) && { counterTtl: pick([500, 60_000]) }),
    },
  };
}

/** A process that closes in good order is no fault, and must delay nobody. */
function calmPlan() {
  return {
    ...ordinaryPlan(),
    isCalm: true,
    shutdowns: pick([0, 0, 0, 4]),
    weather: { lostMessages: pick([0, 0, 0, 0, 1]) },
  };
}

function faultyPlan() {
  const plan = ordinaryPlan();
  // Losing data suspends most promises, so it is rarer than the other faults.
  const losesData = chance(0.5);
  const faults = some(FAULTS, 0.2).filter(
    (fault) => fault !== 'lagging replica' && (losesData || !WIPES.includes(fault)),
  );
  return {
    ...plan,
    faults: plan.hasReplica ? [...faults, 'lagging replica'] : [...faults, 'partition'],
    strikes: integer(1, 8),
    longestFault: Math.min(3 * plan.client.lockWatchdogTimeout, 4000),
    weather: {
      spikes: pick([0, 0, 0.01, 0.05, 0.05, 0.2]),
      faultRate: pick([0, 0.02, 0.05, 0.05, 0.12, 0.25]),
      faults: some(Object.keys(PACKET_FAULTS), 0.5),
      lostMessages: pick([0, 0, 0.2, 1]),
      // A request that is later than its marker lasts is outside the promises.
      longestDelay: pick([100, 1000, 3000]),
    },
  };
}

/** No faults, and callers that never rest or give up, one process of them often far from Redis. */
function contestPlan() {
  const plan = ordinaryPlan();
  const latencies = Array.from({ length: integer(3, 5) }, () => spread(0.1, 0.5));
  latencies[integer(0, latencies.length - 1)] = pick([0.3, 5, 10, 20]);
  return {
    ...plan,
    contest: pick(Object.keys(CONTESTS)),
    workloads: [],
    extras: [],
    isCalm: true,
    weather: { lostMessages: 0 },
    span: 2000,
    hasReplica: plan.hasReplica && chance(0.3),
    latencies,
    callersPerProcess: integer(1, 2),
    callsPerCaller: Infinity,
    longestHold: pick([25, 40, 60]),
    longestThought: 0,
    permits: integer(1, 3),
    client: { ...plan.client, lockWatchdogTimeout: 30_000 },
  };
}

/** `focus` fixes some of the choices. It is a contest if it names one, and calm if it names no `faults`. */
export function drawPlan(seed, focus) {
  random.seed(seed);
  const lot = random.next();
  if (!focus) return lot < 0.08 ? contestPlan() : lot < 0.3 ? calmPlan() : faultyPlan();
  const plan = focus.contest ? contestPlan() : focus.faults ? faultyPlan() : calmPlan();
  const client = { ...plan.client, ...focus.client };
  return { ...plan, shutdowns: 0, ...focus, client, weather: { ...plan.weather, lostMessages: 0, ...focus.weather } };
}

/** The first `count` seeds from `first` on whose plans pass `test`. Drawing a plan costs next to nothing. */
export function* seedsWhere(test, first, count) {
  for (let found = 0, seed = first, last = first; found < count; seed++) {
    if (seed > last + 100_000) throw new Error('No plan is of the kind that was asked for.');
    if (!test(drawPlan(seed))) continue;
    [found, last] = [found + 1, seed];
    yield seed;
  }
}
