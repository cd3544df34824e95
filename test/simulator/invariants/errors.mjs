import { wasBusy } from '../ledger.mjs';
import { NOT_A_LOCK } from '../resources.mjs';
import { LONGEST_HOLD_AT_LEAST } from '../workloads/options.mjs';
import { world } from '../world/world.mjs';
import { roundTripOf } from './time.mjs';

const ORDINARY = ['LockBusyError', 'LockLostError', 'RedisUnavailableError', 'PlannedError'];

/** Busy means a holder, or a live waiter whose turn it is. Either is some other call for that name. */
export function busyMeansAHolder({ plan, ledger }, fail) {
  // After a fault, any earlier call may have left a key.
  const lingers = plan.isCalm ? LONGEST_HOLD_AT_LEAST + 10 + 3 * roundTripOf(plan) : Infinity;
  const lastWanted = new Map();
  const note = (group, time) => lastWanted.set(group, Math.max(time, lastWanted.get(group) ?? -Infinity));
  return {
    keep: ({ group }, until) => note(group, until),
    death: (process) => process.leftNothing || [...lastWanted.keys()].forEach((group) => note(group, Infinity)),
    begin(call) {
      const [resource] = call.resources;
      call.hadRival = lastWanted.get(resource?.group) + lingers > world.now || ledger.holdsOf(resource).length > 0;
      for (const { group } of call.resources) note(group, world.now);
      for (const other of ledger.calls) {
        if (other !== call && other.resources[0]?.group === call.resources[0]?.group)
          other.hadRival = call.hadRival = true;
      }
    },
    exit: ({ resource }) => note(resource.group, world.now),
    end(call) {
      const { group, capacity, mayBeShort } = call.resources[0] ?? {};
      const isExcused = call.kind === 'latch' || call.weight > capacity || mayBeShort || ledger.servers[0].wipedAt >= 0;
      // Each attempt at a red lock has new ids, so there an earlier attempt may have left the key.
      const mayHaveMetItself = call.kind === 'red' && !plan.isCalm && call.options.waitTime > 0;
      if (wasBusy(call) && !call.hadRival && !isExcused && !mayHaveMetItself)
        fail(`${call.title} was busy, though nobody else wanted the name`);
      note(group, world.now);
    },
  };
}

/** An error that is thrown outside any call ends the run under this promise too. */
export function faultsStayWithTheirCaller(_run, fail) {
  return {
    end({ error, title, options, process, resources }) {
      if (!error || ORDINARY.includes(error.name) || error === options.signal?.reason) return;
      if (error.code === 'CLIENT_CLOSED' && process.closingSince !== undefined) return;
      if (error.code === 'LOCK_CONFLICT' && resources[0].type === 'data') return;
      fail(`${title} failed with ${error.name}: ${error.message}`);
    },
  };
}

export function nameIsData({ redis, servers }, fail) {
  const [name, value] = NOT_A_LOCK;
  return {
    enter: ({ call, resource }) => resource.type === 'data' && servers[0].wipedAt < 0 && fail(`${call.title} got in`),
    rest() {
      const [stored, timeLeft] = redis.calls(['get', name], ['pttl', name]);
      if (servers[0].wipedAt < 0 && (stored !== value || timeLeft !== -1)) fail(`${name} was changed`);
    },
  };
}
