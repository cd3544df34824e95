import { abortOf } from '../../support/wait.mjs';
import { random } from '../world/random.mjs';
import { sleep } from '../world/timers.mjs';
import { PlannedError, uses, work } from './options.mjs';

/** Long enough to outlast a fault and the recovery from it. */
export const LONG_TERM_LEASE = 6000;

/** Stands for a while, leads whenever it is elected, and then stops. */
export function election({ plan, ledger, locks, resources: { leader } }) {
  const options = { watchdogTimeout: random.chance(0.3) ? LONG_TERM_LEASE : plan.client.lockWatchdogTimeout };
  return ledger.track({ resources: [leader], kind: 'leader', options }, async (call) => {
    let isStanding = true;
    const term = async (handle) => {
      const hold = ledger.enter(call, leader, handle);
      const fails = uses(plan, 'throw', 0.3);
      await (fails ? work(plan) : abortOf(handle.signal));
      ledger.exit(hold);
      // After a failure it stays out for a time of the library's choosing.
      if (fails) throw new PlannedError('the leader failed');
      call.isWaiting = isStanding;
    };
    const standing = locks.elect('leader', term, options);
    await sleep(options.watchdogTimeout === LONG_TERM_LEASE ? random.between(5000, 9000) : random.spread(20, 4000));
    call.isWaiting = isStanding = false;
    call.isStopping = true;
    await standing.stop();
  });
}
