import { LATCH_COUNT, LATCHES } from '../resources.mjs';
import { world } from '../world/world.mjs';
import { storedHolders } from './stored.mjs';
import { idleLimitOf } from './time.mjs';

/** However often a request arrived, each semaphore ends with the permits that it began with. */
export function permitsAreConserved({ plan, redis, servers, resources: { credits, seats } }, fail) {
  // A process that dies, or a release that fails, can keep permits for good.
  const doubt = () => (credits.mayBeShort = seats.mayBeShort = true);
  return {
    death: doubt,
    end: ({ kind, isWaiting, error, resources }) => {
      if (['semaphore', 'expirable'].includes(kind) && !isWaiting && error) resources[0].mayBeShort = true;
    },
    rest() {
      if (servers[0].wipedAt >= 0) return;
      const free = Number(redis.call('get', 'credits'));
      if (free > plan.permits || (free < plan.permits && !credits.mayBeShort)) {
        fail(`the semaphore ends with ${free} of its ${plan.permits} permits`);
      }
      const out = storedHolders(servers[0], seats);
      const total = Number(redis.call('get', 'seats')) + out.length;
      if (total !== plan.permits) fail(`the expirable semaphore ends with a total of ${total}, not ${plan.permits}`);
      if (!seats.mayBeShort && out.some(({ timeLeft }) => timeLeft > 0)) fail('an expirable permit is still out');
    },
  };
}

/** A latch opens when, and only when, it has been counted down often enough. */
export function latchCountsOnce(run, fail) {
  const { plan, ledger, redis, servers } = run;
  const latches = new Map(LATCHES.map((name) => [name, { begun: 0, confirmed: 0, openedAt: Infinity }]));
  const latchOf = ({ resources }) => latches.get(resources[0].name);
  return {
    begin: (call) => call.kind === 'countDown' && latchOf(call).begun++,
    end(call) {
      if (call.error) return;
      if (call.kind === 'countDown' && ++latchOf(call).confirmed === LATCH_COUNT) latchOf(call).openedAt = world.now;
      if (call.kind === 'latch' && !call.wasBusy && latchOf(call).begun < LATCH_COUNT && servers[0].wipedAt < 0) {
        fail(`${call.title} passed after ${latchOf(call).begun} of ${LATCH_COUNT} counts`);
      }
    },
    tick() {
      for (const call of ledger.calls) {
        if (call.kind !== 'latch') continue;
        const idle = world.now - Math.max(call.since, latchOf(call).openedAt, run.recoveredAt());
        if (idle > idleLimitOf(plan)) fail(`${call.title} still waits ${Math.round(idle)} ms after its latch opened`);
      }
    },
    rest() {
      if (servers[0].wipedAt >= 0) return;
      for (const [name, { begun, confirmed }] of latches) {
        const counted = LATCH_COUNT - redis.call('get', name);
        if (counted > begun || counted < Math.min(confirmed, LATCH_COUNT)) {
          fail(`${name} counted ${counted} of ${begun} calls, of which ${confirmed} resolved`);
        }
      }
    },
  };
}
