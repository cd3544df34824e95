import { random } from '../world/random.mjs';
import { world } from '../world/world.mjs';
import { holdOptions, PlannedError, uses, work } from './options.mjs';

export function forget({ ledger, locks, resources: { rates } }) {
  return ledger.track({ resources: [rates], kind: 'forget', isWaiting: false }, () => locks.forget('rates'));
}

/** A result or a failure says which load it came from, and when. */
export function flight({ plan, ledger, locks, resources: { rates } }, fails = uses(plan, 'throw', 0.3), lastStep) {
  const options = { ...holdOptions(plan, 'load'), ...plan.flight };
  // Its result then sets how long it is kept.
  if (uses(plan, 'ttl function', 0.7)) options.ttl = ({ ttl }) => ttl;
  return ledger.track({ resources: [rates], kind: 'load', options }, (call) => {
    const load = async ({ signal }) => {
      const origin = { by: call.id, callsBefore: ledger.totals.calls };
      const hold = ledger.enter(call, rates, { signal });
      await work(plan);
      await lastStep?.();
      ledger.exit(hold);
      if (fails) throw Object.assign(new PlannedError(`the load of ${call.id} failed`), { origin });
      const ttl = typeof options.ttl === 'function' ? random.pick([-1, 0, 5, 200]) : options.ttl;
      return { origin, ttl, loadedAt: world.now };
    };
    return locks.singleFlight('rates', load, options);
  });
}

/** A write lands during every load, so that none is ever stored. */
export const forgetOwnLoad = (app) => flight(app, false, () => forget(app));
