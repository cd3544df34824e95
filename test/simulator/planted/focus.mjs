// Parts of a plan, each of which ordinary seeds can draw too.

/** Many short holds, close to Redis. */
export const BUSY = {
  span: 1000,
  latencies: [0.1, 0.2, 0.3],
  callersPerProcess: 2,
  callsPerCaller: 12,
  longestHold: 40,
  longestThought: 10,
  extras: [],
};

/** Holds that last for several short leases. */
export const SLOW = { ...BUSY, span: 2000, longestHold: 2000, client: { lockWatchdogTimeout: 300 }, longestFault: 900 };

export const struckBy = (...faults) => ({ faults, strikes: 8, weather: { spikes: 0, faultRate: 0 } });

export const packetsMeet = (...faults) => ({
  faults: ['script flush'],
  weather: { spikes: 0, faultRate: 0.12, faults, longestDelay: 1000 },
});

export const REPLICATED = { hasReplica: true, client: { checkLockSyncedSlaves: true, lockWatchdogTimeout: 30_000 } };
