import { check } from './chaos/checker.mjs';

const hold = (id, kind, enter, valid, details = {}) => [
  { id, type: 'ask', at: enter - 1, kind, process: 'p1' },
  { id, type: 'enter', at: enter, ...details },
  { id, type: 'valid', at: valid },
  { id, type: 'done', at: valid },
];

function brokenPromises(holds, rest = {}) {
  const found = check({
    events: holds.flat(),
    killed: [],
    dataLosses: [],
    acknowledged: [],
    stored: [],
    leftovers: [],
    ...rest,
  });
  return Object.keys(found).filter((name) => found[name].length > 0);
}

const unfinished = hold('a', 'fair', 10, 20).slice(0, 1);
const overlapping = [hold('a', 'plain', 10, 20), hold('b', 'plain', 15, 30)];
const three = (kind) => ['a', 'b', 'c'].map((id) => hold(id, kind, 10, 20));

test.each([
  ['holds in turn', [hold('a', 'plain', 10, 20), hold('b', 'plain', 21, 30)], {}, []],
  ['holds at once', overlapping, {}, ['overlap']],
  ['holds at once across a failover', overlapping, { dataLosses: [{ from: 11, to: 12 }] }, []],
  ['holds at once after a failover', overlapping, { dataLosses: [{ from: 1, to: 2 }] }, ['overlap']],
  ['readers together', three('read'), {}, []],
  ['a reader with a writer', [hold('a', 'read', 10, 20), hold('b', 'write', 15, 30)], {}, ['overlap']],
  ['more holders than permits', three('permit'), {}, ['overlap']],
  [
    'a repeated token',
    [hold('a', 'fenced', 10, 20, { token: 5 }), hold('b', 'fenced', 21, 30, { token: 5 })],
    {},
    ['token'],
  ],
  ['a lost write', [], { acknowledged: ['a', 'b'], stored: ['b'] }, ['lost write']],
  ['a waiter that never finished', [unfinished], {}, ['stuck']],
  ['a waiter that was killed', [unfinished], { killed: ['p1'] }, []],
  ['a key left over', [], { leftovers: ['plain'] }, ['leftover']],
])('the chaos checker judges %s', (_, holds, rest, expected) => expect(brokenPromises(holds, rest)).toEqual(expected));
