// A fenced lock is taken, detached, and resumed by two callers at once. From first to last it must be one hold.
import { setTimeout as sleep } from 'node:timers/promises';
import { times } from '../../support/wait.mjs';
import { checkHolds, promisedHolds } from '../checker.mjs';
import { namesOf, resting, someWaitTime } from './locking.mjs';

const PARKED_FOR = 1000;

export const since = '0acadfc';

export const callers = ['ticket'];

export const namesFor = (kind) => namesOf(kind, 'relay');

async function passOn(call, { locks, random }) {
  const detach = (handle) => (call.enter(handle), locks.detach(handle, PARKED_FOR));
  const ticket = await locks.withLock(call.names[0], detach, { kind: 'fenced', waitTime: someWaitTime(random) });
  await sleep(random() * 20);
  const outcomes = await times(2, () => locks.resume(ticket).catch((error) => error));
  const handles = outcomes.filter((outcome) => !(outcome instanceof Error));
  if (handles.length === 0) throw outcomes[0];
  call.record({ resumedTokens: handles.map(({ token }) => token) });
  try {
    call.confirm(handles[0]);
  } finally {
    await Promise.all(handles.map((handle) => handle.unlock()));
  }
}

export const perform = (call, context) => resting(10, passOn(call, context));

export function check(run) {
  // A Redis that has forgotten a resume will take its ticket again.
  const resumed = promisedHolds(run.calls, run.dataLosses).filter(({ resumedTokens }) => resumedTokens);
  const idsWhere = (isWrong) => resumed.filter(isWrong).map(({ id }) => id);
  return {
    ...checkHolds(run),
    'ticket used twice': idsWhere(({ resumedTokens }) => resumedTokens.length > 1),
    'token changed': idsWhere(({ resumedTokens, token }) => resumedTokens[0] !== token),
  };
}
