// Times are microseconds on the system's monotonic clock, which all processes of one machine share.
export const stamp = () => Number(process.hrtime.bigint() / 1000n);

export const PERMITS = 2;

/** The lock that each kind of call goes to. Readers and writers share one. */
export const LOCKS = {
  plain: 'plain',
  fair: 'fair',
  fenced: 'fenced',
  read: 'read-write',
  write: 'read-write',
  permit: 'permit',
};

/** Joins each call's events (ask, enter, valid, done) into one record. */
export function callsIn(events) {
  const calls = new Map();
  for (const { id, type, at, ...details } of events) {
    if (!calls.has(id)) calls.set(id, { id });
    Object.assign(calls.get(id), details, { [type]: at });
  }
  return [...calls.values()];
}
