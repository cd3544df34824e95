import { CLOCK_ERROR } from '../world/process.mjs';
import { random } from '../world/random.mjs';
import { world } from '../world/world.mjs';
import { isAwake } from './exclusion.mjs';
import { majorityOf, pidOf, serversOf, storedHolders } from './stored.mjs';
import { roundTripOf } from './time.mjs';

/** A timer's lateness, and Redis's rounding. */
const SLACK = 3.5;
const RED_LOCK_DRIFT = 0.01;

export const leaseOf = ({ options }, plan) =>
  options.leaseTime ?? options.watchdogTimeout ?? plan.client.lockWatchdogTimeout;

/** A renewal may first have to open a connection, which takes several round trips. */
const isTooShortToRenew = (call, plan) => leaseOf(call, plan) < 10 * roundTripOf(plan);
const isClosing = ({ process }) => process.closingSince !== undefined;
const hasVanished = (error) => /gone from Redis/.test(error?.message);

/** Needs no rival: for as long as a holder counts itself valid, Redis has its key, with the promised time to spare. */
export function holderIsToldFirst({ plan, ledger, servers }, fail) {
  // Each look costs a request, and a calm run has many holds that are all alike.
  const share = plan.isCalm ? 0.1 : 1;

  function check({ call, resource, process, handle }, moment) {
    if (!handle || !['lock', 'red', 'permits'].includes(resource.type)) return;
    if (ledger.spansWipe(call) || !isAwake(process)) return;
    const lease = Math.min(leaseOf(call, plan), (call.continues ?? call).extension ?? Infinity);
    const drift = resource.type === 'red' ? lease * RED_LOCK_DRIFT : 0;
    const margin = Math.min(lease / 10, 1000) + drift - SLACK - lease * CLOCK_ERROR;
    // A permit's id does not say whose it is.
    const isOwn = ({ id }) => resource.type === 'permits' || pidOf(id) === process.pid;
    const stores = serversOf(resource, servers);
    const timesLeft = stores.map((server) =>
      Math.max(
        0,
        ...storedHolders(server, resource)
          .filter(isOwn)
          .map(({ timeLeft }) => timeLeft),
      ),
    );
    if (timesLeft.filter((timeLeft) => timeLeft >= margin).length >= majorityOf(stores)) return;
    fail(`${call.title} ${moment} with ${timesLeft.map(Math.round)} ms left in Redis, of a lease of ${lease}`);
  }
  return {
    enter: (hold) => hold.isValid && random.chance(share / 4) && check(hold, 'entered'),
    exit: (hold) => hold.isValid && random.chance(share) && check(hold, 'left'),
    // Of a list, any member may be the one that ran out.
    lose: (hold) => hasVanished(hold.handle.signal.reason) || check(hold, 'was told'),
  };
}

export function lateGrantIsGivenBack(_run, fail) {
  return {
    enter({ call }) {
      // A load serves others too, and a term is not a wait.
      if (['load', 'leader'].includes(call.kind)) return;
      if (call.endedAt !== undefined) fail(`${call.title} began after it had failed`);
      if (call.abortedAt < world.now && isAwake(call.process)) fail(`${call.title} began after its abort`);
    },
  };
}

export function lossIsNeverHidden(run, fail) {
  const lost = new WeakSet();
  return {
    tick() {
      for (const { call, resource, handle, isValid, since } of run.ledger.holds) {
        if (!handle || !isValid || call.options.leaseTime || resource.type === 'red') continue;
        const nextRenewalBy = run.recoveredAt() + leaseOf(call, run.plan) / 3;
        if (since < run.servers[0].wipedAt && world.now > nextRenewalBy)
          fail(`${call.title} was not told that its key vanished`);
      }
    },
    exit: ({ isValid, call }) => isValid || ['load', 'leader'].includes(call.kind) || lost.add(call),
    end: (call) => lost.has(call) && !call.error && fail(`${call.title} lost its lock, and resolved`),
  };
}

export function renewalGoesOn(run, fail) {
  return {
    lose({ call, handle }) {
      const { leaseTime, maxHoldTime } = call.options;
      if (leaseTime || maxHoldTime || call.isStopping || isClosing(call) || run.ledger.spansWipe(call)) return;
      // A `forget` may end a load.
      if (call.kind === 'load' || isTooShortToRenew(call, run.plan)) return;
      // A renewal that had failed would have been tried again by now.
      if (world.now < run.recoveredAt()) return;
      fail(`${call.title} was lost with no fault to explain it: ${handle.signal.reason.message}`);
    },
  };
}

export function noFalseError({ plan, servers }, fail) {
  return {
    end(call) {
      const { error, title, options, kind } = call;
      if (hasVanished(error) && servers.every(({ wipedAt }) => wipedAt < 0) && !options.leaseTime) {
        fail(`${title} was told of a key that never vanished`);
      }
      if (!plan.isCalm || !error || isClosing(call)) return;
      const mayBeLost = options.leaseTime || options.maxHoldTime || ['resume', 'renew', 'load'].includes(kind);
      if (
        error.code === 'REDIS_UNAVAILABLE' ||
        (error.code === 'LOCK_LOST' && !mayBeLost && !isTooShortToRenew(call, plan))
      ) {
        fail(`${title} failed in a run with no faults: ${error.message}`);
      }
    },
  };
}
