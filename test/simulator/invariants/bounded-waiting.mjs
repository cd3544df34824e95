// A live waiter gets in after a bounded number of other processes' turns, however far it is from Redis.
import { world } from '../world/world.mjs';
import { conflict } from './exclusion.mjs';
import { roundTripOf } from './time.mjs';

/** The waiters that have the promise. `--bound-all` checks the others too. */
const IS_BOUNDED = {
  plain: true,
  fenced: true,
  fair: true,
  write: true,
  read: true,
  permit: true,
  semaphore: true,
  expirable: true,
  'large request': true,
  load: false,
  'fair beside plain': true,
  'beside tryLock': true,
};

/** A process's grants within this time count as one turn. So a hand-off that never ends counts again and again. */
const TURN = 25;

function situationOf(waiter, { contest = '', workloads, extras }) {
  if (waiter.kind === 'load') return 'load';
  // The last attempt of any wait is a `tryLock` too.
  if (/tryLock|waitTime|maxWaiters/.test([contest, ...workloads, ...extras].join())) return 'beside tryLock';
  if (waiter.resources[0].name === 'mixed') return 'fair beside plain';
  return waiter.weight > 1 ? 'large request' : waiter.kind;
}

/**
 * Each rival gets one turn before the waiter's, or one for each of its callers where callers have places or permits
 * of their own. That is doubled, since a waiter may find its first turn taken.
 */
function turnsPerRound({ kind, resources }, { latencies, callersPerProcess }) {
  const goesByProcess = ['plain', 'fenced', 'load'].includes(kind) && resources[0].name !== 'mixed';
  return 2 * (latencies.length - 1) * (goesByProcess ? 1 : callersPerProcess) + 2;
}

export function boundedWaiting({ plan, ledger, settings }, fail) {
  if (!plan.isCalm || plan.weather.lostMessages > 0) return {};
  /** To connect, subscribe and take a place, and at the end to hear of its turn and come for it. */
  const [toJoin, toCome] = [20 + 8 * roundTripOf(plan), 2 * roundTripOf(plan)];
  const waiters = new Map();

  return {
    begin(call) {
      const [resource, ...more] = call.resources;
      // A list waits several times.
      if (!call.isWaiting || more.length > 0 || !(call.kind in IS_BOUNDED) || call.weight > resource.capacity) return;
      // Each earlier caller in its process may need a round of its own.
      const rounds = [...ledger.calls].filter(
        (each) => each.process === call.process && each.resources.includes(resource),
      );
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
        turns.push({ call, at: world.now });

        const passers = turns.filter(({ at }) => at < world.now - toCome);
        const situation = situationOf(waiter, plan);
        if (passers.length > limit && (IS_BOUNDED[situation] || settings.boundsAll)) {
          const waited = Math.round(world.now - waiter.since);
          fail(`${situation}: ${waiter.title} was passed over by ${passers.length} turns in ${waited} ms`);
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
