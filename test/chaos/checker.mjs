import { callsIn, LOCKS, PERMITS } from './history.mjs';

const EXPECTED_ERRORS = ['LOCK_BUSY', 'LOCK_LOST', 'REDIS_UNAVAILABLE'];

function isAllowed(holds) {
  if (holds[0].kind === 'permit') return holds.length <= PERMITS;
  return holds.length === 1 || holds.every(({ kind }) => kind === 'read');
}

/** A hold counts from its entry to the last moment at which `assertHeld()` passed. */
function overlaps(holds, dataLosses) {
  // A hold that Redis may have forgotten is outside the promise.
  const intact = holds.filter(
    (hold) => hold.valid && !dataLosses.some(({ from, to }) => hold.enter < to && hold.valid > from),
  );
  const found = [];
  for (const lock of new Set(Object.values(LOCKS))) {
    let inside = [];
    for (const hold of intact.filter(({ kind }) => LOCKS[kind] === lock)) {
      inside = [...inside.filter(({ valid }) => valid > hold.enter), hold];
      if (!isAllowed(inside)) found.push(`${lock}: ${inside.map(({ id }) => id).join(' and ')} held at once`);
    }
  }
  return found;
}

/** Holds that never counted themselves valid are left out: a pause can come between a grant and its entry. */
function fallingTokens(holds) {
  const fenced = holds.filter(({ kind, valid }) => kind === 'fenced' && valid);
  return fenced
    .filter(({ token }, i) => i > 0 && !(token > fenced[i - 1].token))
    .map(({ id }) => `${id}: its token did not rise`);
}

/** Gives the violations in a run's history, by the kind of promise that each breaks. */
export function check({ events, killed, dataLosses, acknowledged, stored, leftovers }) {
  const calls = callsIn(events);
  const holds = calls.filter(({ enter }) => enter).sort((a, b) => a.enter - b.enter);
  const kept = new Set(stored);
  return {
    overlap: overlaps(holds, dataLosses),
    token: fallingTokens(holds),
    'lost write': acknowledged.filter((id) => !kept.has(id)).map((id) => `${id}: acknowledged, and not stored`),
    stuck: calls
      .filter(({ done, process }) => !done && !killed.includes(process))
      .map(({ id }) => `${id}: never finished`),
    error: calls
      .filter(({ error }) => error && !EXPECTED_ERRORS.includes(error))
      .map(({ id, error }) => `${id}: ${error}`),
    leftover: leftovers,
  };
}
