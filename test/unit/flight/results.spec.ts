// What can be a result, and how each caller gets its copy.
import { Readable } from 'node:stream';
import { runInNewContext } from 'node:vm';
import { checkFlightOptions } from '../../../lib/flight/schema.js';
import { virtualTest as test } from '../../support/virtual-time.mjs';
import { blockEventLoop, elapse, failureOf, nextTurn, times } from '../../support/wait.mjs';
import { NAME, never, newProcess } from './rig.js';

const MiB = 1024 * 1024;
const BIG_INTS = { stringify: String, parse: BigInt };

class Account {
  constructor(public inner: unknown = 1) {}
}

describe('a result that cannot come back as it was meant is refused', () => {
  const tagged = (collection) => Object.assign(collection, { note: 1 });
  const refused = {
    'a BigInt': [() => 1n, /BigInt/],
    'a function': [() => () => 1, /gave no string/],
    'a generator': [function* () {}, /it is a generator/],
    'over 8 MiB': [() => 'é'.repeat(4 * MiB), /over 8 MiB/],
    'half a character': [() => '\ud83d', /not well-formed/, { stringify: String, parse: String }],
    'unreadable to its serializer': [() => 'text', /BigInt/, BIG_INTS],
    'a Map': [() => tagged(new Map([[1, 2]])), /JSON empties a Map/],
    'a Set': [() => tagged(new Set([1])), /JSON empties a Set/, JSON],
    'a Response': [() => new Response('a'), /JSON empties a _?Response/],
    'a web stream': [() => new ReadableStream(), /JSON empties a ReadableStream/],
    'a stream': [() => Readable.from(['a']), /JSON empties a Readable/],
    'a file of one': [() => Object.assign(new Account(), { getStream: never }), /JSON empties a Account/],
  };
  for (const [what, [load, reason, serializer]] of Object.entries<never[]>(refused as never)) {
    test(what, async () => {
      const here = newProcess();
      const error = await failureOf(here.get(load, { serializer }));
      expect(error).toMatchObject({ code: 'INVALID_CONFIG', lockName: NAME, cause: expect.anything() });
      expect(error.message).toMatch(reason);
      expect(error.message).toMatch(/^The result of "rates" cannot be stored: .*pass a serializer\.$/);
      expect(await here.get(() => 'next')).toBe('next');
    });
  }
});

describe('a result', () => {
  const quiet = {
    nothing: undefined,
    null: null,
    '8 MiB': 'x'.repeat(8 * MiB - 2),
    dates: { list: [new Date(0)] },
    'rows with a property beside them': Object.assign([1], { connection: new Account() }),
    'no prototype': Object.create(null),
    'another realm': runInNewContext('({ list: [{}] })'),
    'the keys of a stream': { pipe: () => 1, getStream: 1 },
    'a circle that toJSON hides': ((value) => Object.assign(value, { self: value, account: new Account() }))({
      toJSON: () => 1,
    }),
  };
  for (const [what, value] of Object.entries(quiet)) {
    test(`of ${what} is stored with no warning`, async () => {
      const here = newProcess();
      const expected = value === undefined ? undefined : JSON.parse(JSON.stringify(value));
      expect([await here.get(() => value), await here.get(never), here.warnings]).toEqual([expected, expected, []]);
    });
  }

  test('that loses a class draws one warning for each class, however far in', async () => {
    const here = newProcess();
    class Empty {}
    class Tags extends Set {
      toJSON = () => [...this];
    }
    const values = [new Account([{ map: new Map() }]), [new Account()], new Empty(), new Tags(), new Uint8Array(1)];
    for (const [i, value] of values.entries()) await here.get(() => value, { name: `n${i}` });
    for (const [i, value] of [new (class {})(), Object.create(Object.create(Object.create(null)))].entries())
      await here.get(() => value, { name: `anonymous${i}` });
    const named = here.warnings.map(
      (line) => /^The result of "\w+" has an instance of (.*?), .*serializer/.exec(line)[1],
    );
    expect(named).toEqual(['Account', 'Map', 'Empty', 'Tags', 'Uint8Array', 'an unnamed class']);
  });

  test("is its serializer's business, if it has one", async () => {
    const here = newProcess();
    const serializer = { stringify: (set) => [...set].join(), parse: (text) => new Set(text.split(',')) };
    expect([await here.get(() => new Set('ab'), { serializer }), here.warnings]).toEqual([new Set('ab'), []]);
  });

  test('that a caller cannot parse is a miss for that caller, stored or awaited', async () => {
    const here = newProcess();
    const load = await here.neighbour().start({ ttl: 1, staleFor: 1000 });
    const picky = here.get(() => 7n, { serializer: BIG_INTS });
    const easy = here.get(never);
    await nextTurn();
    await load.finish('text');
    expect([await picky, await easy]).toEqual([7n, 'text']);

    await here.get(() => 'text', { name: 'stale', ttl: 1, staleFor: 1000 });
    await elapse(1);
    expect(await here.get(() => 8n, { name: 'stale', serializer: BIG_INTS })).toBe(8n);
  });
});

describe("a crowd's copies", () => {
  /** How many of 9 callers are served in each pass of the event loop, if a copy takes 2 ms. */
  async function slicesOf(value, options) {
    const here = newProcess();
    await here.get(() => value);
    const { parse } = JSON;
    const slices = [0];
    JSON.parse = (text) => (blockEventLoop(2), slices[slices.length - 1]++, parse(text));
    let isDone = false;
    const mark = () => isDone || (slices.push(0), setImmediate(mark));
    setImmediate(mark);
    try {
      expect(await times(9, () => here.get(never, options))).toEqual(Array(9).fill(value));
      await nextTurn();
      const passes = slices.length;
      await here.get(never, options);
      // The line has gone, and this slice is over too.
      expect(slices.length - passes).toBe(slices.length > 3 ? 1 : 0);
    } finally {
      JSON.parse = parse;
      isDone = true;
    }
    return slices.filter(Boolean);
  }

  test('are parsed a few milliseconds at a time, if the result is long', async () => {
    expect(await slicesOf('x'.repeat(1023), {})).toEqual([3, 3, 3, 1]);
  });

  test('are too with a serializer, which may be slow for any result', async () => {
    expect(await slicesOf(1, { serializer: JSON })).toEqual([3, 3, 3, 1]);
  });

  test('are parsed at once if the JSON is short', async () => {
    expect(await slicesOf('x'.repeat(1022), {})).toEqual([9, 1]);
  });
});

describe('options', () => {
  const bad = [
    [undefined, /^Options must be an object, such as \{ ttl: 60000 \}/],
    [{}, /^ttl is required/],
    [{ ttl: -1 }, /^ttl must be .*or a function of the result/],
    [{ ttl: 1e12 + 1 }, /^ttl must be/],
    [{ ttl: '5' }, /It is the string "5"/],
    [{ ttl: 1, staleFor: -1 }, /^staleFor must be/],
    [{ ttl: 1, refresh: 'later' }, /^refresh must be one of background, inline/],
    [{ ttl: 1, onUnavailable: 'wait' }, /^onUnavailable must be one of throw, load/],
    [{ ttl: 1, serializer: null }, /stringify and parse/],
    [{ ttl: 1, serializer: { parse: String } }, /stringify and parse/],
    [{ ttl: 1, serializer: { stringify: String } }, /stringify and parse/],
    [{ ttl: 1, leaseTime: 5 }, /not a known setting/],
  ];
  for (const [options, advice] of bad)
    it(`are refused: ${JSON.stringify(options)} ${advice}`, () =>
      expect(() => checkFlightOptions(options, NAME)).toThrow(advice));
});
