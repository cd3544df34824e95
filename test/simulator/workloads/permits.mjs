import { random } from '../world/random.mjs';
import { sleep } from '../world/timers.mjs';
import { world } from '../world/world.mjs';
import { lockedBody } from './body.mjs';
import { holdOptions, uses, waitOptions, work } from './options.mjs';

/** Longer than any run, so that such a permit comes back only by a release. */
const LONG_LEASE = 3_600_000;

/** Now and then it is more than there are. */
const weightIn = (plan) =>
  uses(plan, 'weight', 0.4) ? random.integer(1, plan.permits + Number(random.chance(0.3))) : 1;

/** Faults can take a semaphore's permits for good, and some requests can never be met. Those need a limit. */
function semaphoreOptions(plan, weight) {
  const waitTime = weight > plan.permits ? 5000 : plan.isCalm && !plan.shutdowns ? undefined : 2000;
  return { waitTime, ...waitOptions(plan) };
}

export function permit(
  app,
  weight = Math.min(weightIn(app.plan), app.plan.permits),
  options = holdOptions(app.plan, 'permit'),
) {
  const { plan, ledger, locks, resources } = app;
  return ledger.track({ resources: [resources.renderers], kind: 'permit', options, weight }, (call) =>
    locks.withPermit('renderers', (handle) => lockedBody(app, call, handle), {
      ...options,
      weight,
      permits: plan.permits,
    }),
  );
}

/** Pauses only after a refusal, as `tryLock` does. */
export async function tryPermit(app) {
  if ((await permit(app, 1, { waitTime: 0 })).error) await sleep(random.spread(0.5, 20));
}

export function semaphore({ plan, ledger, client, resources: { credits } }, weight = weightIn(plan)) {
  const options = semaphoreOptions(plan, weight);
  return ledger.track({ resources: [credits], kind: 'semaphore', options, weight }, async (call) => {
    const stored = client.getSemaphore('credits');
    await stored.acquire({ ...options, permits: weight });
    const hold = ledger.enter(call, credits);
    await work(plan);
    ledger.exit(hold);
    await stored.release({ permits: weight });
  });
}

export function expirable({ plan, ledger, client, resources: { seats } }, weight = weightIn(plan)) {
  const options = semaphoreOptions(plan, weight);
  const leavesIt = uses(plan, 'leaseTime', 0.3);
  const leaseTime = leavesIt ? random.pick([100, 300]) : LONG_LEASE;
  return ledger.track({ resources: [seats], kind: 'expirable', options, weight }, async (call) => {
    const stored = client.getPermitExpirableSemaphore('seats');
    const ids = await stored.acquire({ ...options, permits: weight, leaseTime });
    if (leavesIt) {
      call.isWaiting = false;
      return ledger.emit('keep', seats, world.now + leaseTime);
    }
    const hold = ledger.enter(call, seats);
    await work(plan);
    ledger.exit(hold);
    // After a wipe, Redis does not know the ids.
    await stored.release(ids).catch((error) => {
      if (error.name !== 'LockNotHeldError' || !ledger.spansWipe(call)) throw error;
    });
  });
}
