import { wasBusy } from '../ledger.mjs';
import { world } from '../world/world.mjs';

/** A timer may be a little early, and a clock a little fast. */
const SLACK = 3;
const LONGEST_RUN = 300_000;

/** Of the farthest process, with the wait for a replica. */
export const roundTripOf = (plan) => 2.6 * Math.max(...plan.latencies) + (plan.hasReplica ? 8 : 0);

/** With messages it is the time to connect, subscribe and ask. Without them, or after faults, it is a poll (P7). */
export function idleLimitOf(plan, hearsReleases = true) {
  const isPrompt = plan.isCalm && plan.weather.lostMessages === 0 && hearsReleases;
  return (isPrompt ? 60 : 1300) + 12 * roundTripOf(plan);
}

export function nobodyGivesUpEarly({ plan }, fail) {
  return {
    end(call) {
      const { waitTime = Infinity, maxWaiters } = call.options;
      if (!call.isWaiting || maxWaiters !== undefined || call.kind === 'leader') return;
      const waited = world.now - call.since;
      const isOutage = call.error?.code === 'REDIS_UNAVAILABLE';
      const owed = wasBusy(call) ? waitTime : isOutage ? Math.min(waitTime, plan.client.outageTimeout) : 0;
      if (waited < owed - SLACK) {
        fail(`${call.title} gave up after ${Math.round(waited)} of ${owed} ms: ${call.error?.message ?? 'busy'}`);
      }
    },
  };
}

export function everyCallEnds({ plan, ledger }, fail) {
  // A last attempt is waited for, and may be sent twice, each time on a new connection.
  const overtime = plan.isCalm ? 20 + 12 * roundTripOf(plan) : 4 * plan.client.responseTimeout + 4000;
  return {
    tick() {
      for (const { title, since, abortedAt, isWaiting, options, process, resources } of ledger.calls) {
        if (!isWaiting || process.wasPausedSince(since)) continue;
        // A list first gives back what it has.
        if (world.now > abortedAt + (resources.length > 1 ? overtime : 20))
          fail(`${title} still waits ${Math.round(world.now - abortedAt)} ms after its abort`);
        if (world.now > since + options.waitTime + overtime * resources.length) {
          fail(`${title} has waited ${Math.round(world.now - since)} ms, with a waitTime of ${options.waitTime}`);
        }
      }
      if (world.now > LONGEST_RUN) fail(`the run goes on, with ${[...ledger.calls][0]?.title ?? 'no call open'}`);
    },
  };
}
