// A live waiter gets in after a bounded number of other processes' turns, however far it is from Redis.
import { world } from '../world/world.mjs';
import { conflict } from './exclusion.mjs';
import { roundTripOf } from './time.mjs';

/**
 * The kinds that have the promise, and whose turns a waiter of each may have to sit out: one of each other process, or
 * one of each of their callers. Red locks and latches take no turns, and a list waits once for each name.
 */
const WAITS_FOR_EACH = {
  plain: 'process',
  fenced: 'process',
  load: 'process',
  // A process has one place for its readers and one for its writers, and one for each size of request.
  read: 'caller',
  write: 'caller',
  permit: 'caller',
  semaphore: 'caller',
  expirable: 'caller',
  fair: 'caller',
};

/** A process's grants within this time count as one turn. So a hand-off that never ends counts again and again. */
const TURN = 25;
/** A semaphore's permits stop gathering for a large request if none is freed for this long. */
const PATIENCE = 1000;

/** It is doubled, since a waiter may find that a `tryLock` has taken its first turn. */
function turnsPerRound({ kind, resources }, { latencies, callersPerProcess }) {
  // The name that plain and fair callers share.
  const isByCaller = WAITS_FOR_EACH[kind] === 'caller' || resources[0].name === 'mixed';
  return 2 * (latencies.length - 1) * (isByCaller ? callersPerProcess : 1) + 2;
}

function isBounded({ isWaiting, kind, weight, resources }, plan) {
  if (!isWaiting || resources.length > 1 || !WAITS_FOR_EACH[kind] || weight > resources[0].capacity) return false;
  return weight === 1 || kind === 'permit' || plan.longestHold < PATIENCE;
}

export function boundedWaiting({ plan, ledger }, fail) {
  if (!plan.isCalm || plan.weather.lostMessages > 0) return {};
  /** To connect, subscribe and take a place, and at the end to hear of its turn and come for it. */
  const [toJoin, toCome] = [20 + 8 * roundTripOf(plan), 2 * roundTripOf(plan)];
  const waiters = new Map();

  return {
    begin(call) {
      if (!isBounded(call, plan)) return;
      const [resource] = call.resources;
      // Each earlier caller in its process may need a round of its own. Beside plain callers, the whole fair queue
      // takes its turns as one process does.
      const isAhead = ({ process, kind }) =>
        process === call.process || (resource.name === 'mixed' && kind === 'fair' && call.kind === 'fair');
      const rounds = [...ledger.calls].filter((each) => each.resources.includes(resource) && isAhead(each));
      waiters.set(call, { limit: rounds.length * turnsPerRound(call, plan), turns: [] });
    },
    end: (call) => waiters.delete(call),
    enter({ call, resource, kind, process }) {
      waiters.delete(call);
      if (call.continues || call.ticket) return;
      for (const [waiter, { limit, turns }] of waiters) {
        if (waiter.resources[0] !== resource || !conflict(waiter.kind, kind) || world.now < waiter.since + toJoin)
          continue;
        if (process === waiter.process && call.since <= waiter.since) continue;
        if (turns.some((turn) => turn.call.process === process && world.now < turn.at + TURN)) continue;
        // With permits gone for good, a large request may be one that can never be met.
        if (waiter.weight > 1 && resource.mayBeShort) continue;
        turns.push({ call, at: world.now });

        const passers = turns.filter(({ at }) => at < world.now - toCome);
        if (passers.length > limit) {
          const waited = Math.round(world.now - waiter.since);
          fail(`${waiter.title} was passed over by ${passers.length} turns in ${waited} ms`);
        }
      }
    },
  };
}

/** A fair lock also keeps the order of its callers, once each has had the time to join the queue. */
export function fairOrder({ plan, ledger, resources: { queue } }, fail) {
  if (!plan.isCalm) return {};
  const toJoin = 5 + 12 * roundTripOf(plan);
  return {
    enter({ call, resource }) {
      if (resource !== queue) return;
      for (const other of ledger.calls) {
        const isLeaving = other.abortedAt !== undefined || world.now > other.since + other.options.waitTime - 5;
        if (other.resources[0] === queue && other.isWaiting && !isLeaving && other.since < call.since - toJoin) {
          fail(`${call.title} went before ${other.title}`);
        }
      }
    },
  };
}
