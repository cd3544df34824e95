import { random } from '../world/random.mjs';
import { sleep, timers } from '../world/timers.mjs';

/** What a plan can switch on. */
export const EXTRAS = [
  ...['waitTime', 'signal', 'maxWaiters', 'leaseTime', 'maxHoldTime', 'watchdogTimeout', 'holdAtLeast', 'label'],
  ...['by hand', 'nesting', 'extend', 'throw', 'weight', 'ttl function'],
];

/** No option and no `extend` asks for a longer lease. */
export const LONGEST_LEASE_OPTION = 2000;
export const LONGEST_HOLD_AT_LEAST = 150;

export const uses = (plan, extra, probability) => plan.extras.includes(extra) && random.chance(probability);

/** What a body throws on purpose. */
export class PlannedError extends Error {
  name = 'PlannedError';
}

/** The work of a body. In a contest it always takes a while, which keeps the number of grants down. */
export async function work({ longestHold, contest }) {
  if (contest) await sleep(random.between(longestHold / 2, longestHold));
  else if (random.chance(0.15)) await sleep(random.between(0, longestHold));
  else if (random.chance(0.9)) await sleep(random.spread(0.3, longestHold));
}

export function waitOptions(plan) {
  const options = {};
  if (uses(plan, 'waitTime', 0.6)) options.waitTime = random.pick([0, 1, 5, 50, 300, 1500]);
  if (uses(plan, 'signal', 0.4)) {
    const controller = new AbortController();
    timers.setTimeout(() => controller.abort(), random.spread(1, 500)).unref();
    options.signal = controller.signal;
  }
  return options;
}

export function holdOptions(plan, kind) {
  const options = waitOptions(plan);
  if (uses(plan, 'label', 0.5)) options.label = 'Shop.sell';
  if (kind !== 'load' && uses(plan, 'nesting', 0.1)) options.reentrant = false;
  if (uses(plan, 'maxWaiters', 0.3)) options.maxWaiters = random.integer(0, 2);
  if (kind !== 'load' && uses(plan, 'leaseTime', 0.4)) {
    options.leaseTime = random.pick([200, 500, LONGEST_LEASE_OPTION]);
  } else {
    if (uses(plan, 'maxHoldTime', 0.3)) options.maxHoldTime = random.pick([50, 300]);
    if (uses(plan, 'watchdogTimeout', 0.3)) options.watchdogTimeout = random.pick([400, LONGEST_LEASE_OPTION]);
  }
  if (!['permit', 'read', 'load', 'ticket'].includes(kind) && uses(plan, 'holdAtLeast', 0.3)) {
    options.holdAtLeast = random.pick([10, LONGEST_HOLD_AT_LEAST]);
  }
  return options;
}
