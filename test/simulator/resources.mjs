// The names that workloads compete for.

export const LATCHES = ['latch-1', 'latch-2', 'latch-3'];
export const LATCH_COUNT = 3;
export const NOT_A_LOCK = ['not-a-lock', 'some data'];

/**
 * `type` says how Redis stores it, and `capacity` how many may be inside. A list waits for one name while it holds
 * another, so such names form one `group`.
 */
const resource = (name, type, more) => ({ name, type, capacity: 1, group: name, ...more });

export const newLock = (name) => resource(name, 'lock');

export function createResources({ permits }, redis) {
  const counts = ['credits', permits, 'seats', permits, ...LATCHES.flatMap((name) => [name, LATCH_COUNT])];
  redis.call('mset', ...counts, ...NOT_A_LOCK);
  const all = [
    ...['a', 'b', 'c', 'd', 'e'].map((name) => resource(name, 'lock', { group: 'a to e' })),
    ...['queue', 'row', 'mixed', 'prices', 'leader', 'export'].map(newLock),
    ...LATCHES.map((name) => resource(name, 'latch')),
    resource(NOT_A_LOCK[0], 'data'),
    resource('stock', 'red'),
    resource('rates', 'flight'),
    resource('renderers', 'permits', { capacity: permits }),
    resource('seats', 'permits', { capacity: permits }),
    resource('credits', 'count', { capacity: permits }),
  ];
  return Object.fromEntries(all.map((each) => [each.name, each]));
}
