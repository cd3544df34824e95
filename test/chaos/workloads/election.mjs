// Each call joins an election, serves one term or gives up waiting, and leaves.
import { setTimeout as sleep } from 'node:timers/promises';
import { gate } from '../../support/wait.mjs';
import { checkHolds } from '../checker.mjs';
import { namesOf, resting } from './locking.mjs';

const LEASE = 1000;
const PATIENCE = 2000;

export const since = '0acadfc';

export const callers = ['leader'];

export const namesFor = (kind) => namesOf(kind, 'election');

async function serveOneTerm(call, { locks, random }) {
  const served = gate();
  async function lead(handle) {
    // Inside the body this ends the term and does not wait, so there is no second one.
    const stop = () => election.stop().then(served.open);
    try {
      call.enter(handle);
      await sleep(10 + random() * 30);
      call.confirm(handle);
    } finally {
      await stop();
    }
  }
  const election = locks.elect(call.names[0], lead, { watchdogTimeout: LEASE });
  const timer = setTimeout(served.open, PATIENCE);
  await served.opened;
  clearTimeout(timer);
  await election.stop();
}

export const perform = (call, context) => resting(10, serveOneTerm(call, context));

export const check = (run) => checkHolds(run);
