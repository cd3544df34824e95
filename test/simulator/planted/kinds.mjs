import { BUSY, packetsMeet } from './focus.mjs';

export const KIND_BUGS = [
  {
    name: 'a late acquire ignores its marker',
    file: 'primitives/plain/lua.js',
    find: "if call('exists', marker) == 1 then return { -1 } end",
    replace: '',
    focus: {
      ...BUSY,
      ...packetsMeet('late request on a cut connection'),
      workloads: ['unshared'],
      client: { lockWatchdogTimeout: 30_000 },
    },
    caughtBy: /P6 nothing/,
  },
  {
    name: 'a token does not rise',
    file: 'primitives/fenced/lua.js',
    find: "if last == 0 or call('hexists', lock, holder_id) == 0 then",
    replace: 'if last == 0 then',
    focus: { ...BUSY, workloads: ['fenced'] },
    caughtBy: /tokens rise/,
  },
  {
    name: 'a ticket resumes whoever holds its lock',
    file: 'primitives/parking/lua.js',
    find: "== 'hash' and call('hexists', lock, holder_id) == 1",
    replace: "== 'hash'",
    focus: { ...BUSY, workloads: ['ticket'] },
    caughtBy: /ticket|one holder/,
  },
  {
    name: 'a fair waiter joins at the front',
    file: 'primitives/fair/lua.js',
    find: "call('rpush', t.fair_queue, waiter)",
    replace: "call('lpush', t.fair_queue, waiter)",
    focus: { ...BUSY, workloads: ['fair'] },
    caughtBy: /fair order/,
  },
  {
    name: 'a latch opens one count early',
    file: 'primitives/latch/lua.js',
    find: "call('decr', counter) > 0",
    replace: "call('decr', counter) > 1",
    focus: { ...BUSY, workloads: ['latch'], longestThought: 100 },
    caughtBy: /latch/,
  },
  {
    name: 'a key of another type is taken for a free lock',
    file: 'primitives/plain/lua.js',
    find: "size or call('hlen', lock)",
    replace: "size or call('del', lock) - 1",
    focus: { ...BUSY, workloads: ['wrong type'] },
    caughtBy: /P12/,
  },
];
