// Callers read a few names through single flight while another forgets them. Each result says when its load began.
import { setTimeout as sleep } from 'node:timers/promises';
import { stamp } from '../history.mjs';
import { staleResults } from '../stale-results.mjs';
import { resting, someWaitTime } from './locking.mjs';

export const since = '0acadfc';

export const callers = ['read', 'read', 'forget'];

export const namesFor = (_kind, random) => [`flight-${Math.floor(random() * 2)}`];

async function use(call, { locks, random }) {
  const [name] = call.names;
  async function load() {
    const began = stamp();
    await sleep(random() * 20);
    return began;
  }
  if (call.kind === 'forget') {
    await locks.forget(name);
    call.record({ forgot: stamp() });
  } else {
    const options = { ttl: 30, staleFor: 100, waitTime: someWaitTime(random) };
    call.record({ loadBegan: await locks.singleFlight(name, load, options) });
  }
  // The checks of coverage and recovery count these.
  call.record({ enter: stamp(), valid: stamp() });
}

export const perform = (call, context) =>
  resting(context.random() * (call.kind === 'forget' ? 200 : 20), use(call, context));

export const check = ({ calls, dataLosses }) => ({ 'stale result': staleResults(calls, dataLosses) });
