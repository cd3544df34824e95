// A crowd of readers that never lets the key expire, and a rare writer, which a killed crowd must not keep out.
import { setTimeout as sleep } from 'node:timers/promises';
import { hold, namesOf, resting } from './locking.mjs';

/** Less than a lease, or the key would expire while the writer kept the living readers out. */
const WRITER_PATIENCE = 900;

export const callers = ['write', ...Array(80).fill('read')];

export const namesFor = (kind) => namesOf(kind, 'readers');

export function perform(call, { locks, random }) {
  if (call.kind === 'read')
    return resting(
      0,
      hold(call, locks, {}, () => sleep(200 + random() * 200)),
    );
  return resting(
    2000 + random() * 1000,
    hold(call, locks, { waitTime: WRITER_PATIENCE }, () => sleep(5)),
  );
}

export { checkLocks as check } from './locking.mjs';
