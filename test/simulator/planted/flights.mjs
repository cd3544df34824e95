import { BUSY, REPLICATED } from './focus.mjs';

const FLIGHTS = { ...BUSY, workloads: ['flight'], callersPerProcess: 3, callsPerCaller: 25, flight: { ttl: 200 } };

export const FLIGHT_BUGS = [
  {
    name: 'an overtaken load serves later callers',
    file: 'flight/flight.js',
    find: '(await load.store(loaded)) ? late : early',
    replace: '(await load.store(loaded), late)',
    focus: FLIGHTS,
    caughtBy: /forget/,
  },
  {
    name: 'an overtaken load fails later callers',
    file: 'flight/flight.js',
    find: '(await claim.isCurrent().catch(() => false))',
    replace: 'true',
    focus: {
      ...FLIGHTS,
      extras: ['throw'],
      span: 4000,
      longestHold: 200,
      longestThought: 100,
      weather: { lostMessages: 1 },
    },
    caughtBy: /forget/,
  },
  {
    name: 'a found result goes to later arrivals',
    file: 'flight/flight.js',
    find: 'hand(result, round);',
    replace: 'hand(result, waiters.closeRound());',
    focus: {
      ...FLIGHTS,
      ...REPLICATED,
      longestHold: 4,
      faults: ['script flush'],
      weather: { spikes: 0.2, faultRate: 0, longestDelay: 100 },
      span: 4000,
    },
    caughtBy: /forget/,
  },
  {
    name: 'a refresh outlives a forget',
    file: 'flight/lua.js',
    find: "call('del', result, lock)",
    replace: "if call('del', result) == 1 then return 0 end call('del', lock)",
    focus: { ...FLIGHTS, longestThought: 100, flight: { ttl: 5, staleFor: 2000 } },
    caughtBy: /forget/,
  },
  {
    name: 'an overtaken load stores its result',
    file: 'flight/lua.js',
    find: "may_store = call('hget', lock, holder_id) == stamp",
    replace: 'may_store = true',
    focus: { ...FLIGHTS, longestThought: 100, flight: { ttl: 5, staleFor: 2000, refresh: 'inline' } },
    caughtBy: /forget/,
  },
  {
    name: 'a result is served past its ttl',
    file: 'flight/lua.js',
    find: "state = 'expired'",
    replace: "state = 'usable'",
    focus: { ...FLIGHTS, longestThought: 100, flight: { ttl: 5 } },
    caughtBy: /expire/,
  },
];
