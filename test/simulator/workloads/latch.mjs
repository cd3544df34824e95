import { LATCHES } from '../resources.mjs';
import { random } from '../world/random.mjs';
import { waitOptions } from './options.mjs';

export function latch({ plan, ledger, client, resources: all }) {
  const name = random.pick(LATCHES);
  const [stored, resources] = [client.getCountDownLatch(name), [all[name]]];
  if (random.chance(0.5)) {
    return ledger.track({ resources, kind: 'countDown', isWaiting: false }, () => stored.countDown());
  }
  const options = { waitTime: 2000, ...waitOptions(plan) };
  return ledger.track({ resources, kind: 'latch', options }, async (call) => {
    call.wasBusy = !(await stored.await(options));
  });
}
