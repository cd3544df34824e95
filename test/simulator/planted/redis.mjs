import { BUSY, packetsMeet, REPLICATED, SLOW, struckBy } from './focus.mjs';

export const REDIS_BUGS = [
  {
    name: 'a WAIT that is already running is reused',
    file: 'redis/replicas.js',
    find: '(this.next = this.running.then(this.start))',
    replace: 'this.running',
    focus: { ...BUSY, ...REPLICATED, workloads: ['unshared'] },
    caughtBy: /P13/,
  },
  {
    name: 'a red lock ignores unconfirmed grants',
    file: 'core/leasing/quorum.js',
    find: "ayes.find(({ is }) => is === 'handed-back') ??",
    replace: '',
    focus: { ...BUSY, ...REPLICATED, ...struckBy('lagging replica'), workloads: ['red'], longestFault: 4000 },
    caughtBy: /P13/,
  },
  {
    name: 'a renewal shortens the key',
    file: 'redis/script.js',
    find: "if call('pttl', key) < tonumber(lease) then",
    replace: 'if true then',
    focus: { ...SLOW, workloads: ['plain'], extras: ['extend'], client: { lockWatchdogTimeout: 3000 } },
    caughtBy: /P2|one holder/,
  },
  {
    name: 'a repeated request counts twice',
    file: 'redis/script.js',
    find: 'if reply then return reply end',
    replace: '',
    focus: { ...BUSY, ...packetsMeet('lost reply'), workloads: ['semaphore'] },
    caughtBy: /P5 permits|one holder/,
  },
  {
    name: 'a bad key fails its whole batch',
    file: 'redis/batcher.js',
    find: 'this.retryOrReject(batch[i], failure);',
    replace: 'for (const call of batch) this.retryOrReject(call, failure);',
    focus: {
      ...BUSY,
      workloads: ['wrong type', 'unshared'],
      callersPerProcess: 3,
      callsPerCaller: 25,
      span: 2000,
      longestHold: 4,
      latencies: [10, 10, 10, 10],
    },
    caughtBy: /P9/,
  },
];
