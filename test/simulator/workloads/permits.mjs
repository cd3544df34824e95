import { random } from '../world/random.mjs';
import { world } from '../world/world.mjs';
import { lockedBody } from './body.mjs';
import { holdOptions, uses, waitOptions, work } from './options.mjs';

/** Longer than any run, so that such a permit comes back only by a release. */
const LONG_LEASE = 3_600_000;

/** Now and then it is more than there are. */
const weightIn = (plan) =>
  uses(plan, 'weight', 0.4) ? random.integer(1, plan.permits + Number(random.chance(0.3))) : 1;

/** Faults can take a semaphore's permits for good, so its callers then need a limit. */
const semaphoreOptions = (plan, weight) => ({
  ...((!plan.isCalm || weight > plan.permits) && { waitTime: 2000 }),
  ...waitOptions(plan),
});

export function permit(app) {
  const { plan, ledger, locks, resources } = app;
  const options = holdOptions(plan, 'permit');
  return ledger.track({ resources: [resources.renderers], kind: 'permit', options }, (call) =>
    locks.withPermit('renderers', (handle) => lockedBody(app, call, handle), { ...options, permits: plan.permits }),
  );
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
    await stored.release(ids).catch((error) => ledger.spansWipe(call) || Promise.reject(error));
  });
}
