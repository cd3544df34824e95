import { checkFlightOptions } from '../../../lib/flight/schema.js';
import { SingleFlights } from '../../../lib/flight/single-flights.js';
import { snapshotOf } from '../../../lib/presence/activity.js';
import { MemoryConnection } from '../../../lib/testing/memory-connection.js';
import { gate, nextTurn } from '../../support/wait.mjs';
import { outage } from '../claims.js';
import { newCore } from '../core.js';

export const NAME = 'rates';
export const TTL = 60_000;

export const never = () => {
  throw new Error('This call should not have loaded');
};

/** One process's flights on an in-memory server. Its requests can be listed, held up or failed, and its messages dropped. */
export function newProcess(settings = {}, server = undefined) {
  const core = newCore(settings, server);
  const connection = new MemoryConnection(core.server, core.coordinator.settings.outageTimeout);
  const traps = new Map();
  const network = { sent: [], isMuted: false, expectedFresh: [] };

  function request(name, step) {
    const operation = network.sent.at(-1);
    const trap = traps.get(operation)?.shift() ?? ((send) => send());
    return trap(() => connection.request(name, step));
  }
  const link = {
    request,
    requestNow: (name, step) => connection.requestNow(name, step),
    change: (name, step) => connection.change(name, step),
    whenReachable: (retry) => connection.whenReachable(retry),
  };
  const listing = (target, operations) => {
    for (const operation of operations) {
      const send = target[operation];
      target[operation] = (...args) => (network.sent.push(operation), send(...args));
    }
    return target;
  };
  function flight(name) {
    const { read, newClaim, ...source } = listing(core.server.entry(name).flight.through(link), ['read']);
    return {
      ...source,
      read: (expectsFresh) => (network.expectedFresh.push(expectsFresh), read(expectsFresh)),
      newClaim(nextAttempt) {
        const claim = listing(newClaim(nextAttempt), ['attempt', 'isCurrent', 'store', 'release']);
        const { watch } = claim;
        return Object.assign(claim, { watch: (wake) => watch((cause) => network.isMuted || wake(cause)) });
      },
      ...network['source'],
    };
  }
  const flights = new SingleFlights(core.coordinator, { flight });
  const trap = (operation, handle) => traps.set(operation, [...(traps.get(operation) ?? []), handle]);

  return Object.assign(network, core, {
    flights,
    get: async (load, { name = NAME, currentName = undefined, ...options } = {}) =>
      flights.get(name, load, checkFlightOptions({ ttl: TTL, ...options }, name), currentName),
    forget: () => flights.forget(NAME),
    /** Another process on the same server. */
    neighbour: (given = {}) => newProcess(given, core.server),
    waits: () => snapshotOf(core.coordinator).waits,
    holds: () => snapshotOf(core.coordinator).holds,
    count: (operation) => network.sent.filter((each) => each === operation).length,
    /** The next such request runs, and its reply waits for the function that this returns. */
    holdReply(operation) {
      const held = gate();
      trap(operation, (send) => send().then((reply) => held.opened.then(() => reply)));
      return () => (held.open(), nextTurn());
    },
    /** The next such requests do not run. */
    fail(operation, error: Error = outage(), count = 1) {
      for (let i = 0; i < count; i++) trap(operation, () => Promise.reject(error));
    },
    /** Makes a call whose load goes on until it is told to end. Resolves once that load, or the call's wait, has begun. */
    async start(options = {}) {
      const end = gate();
      const load = { hasBegun: false, signal: undefined };
      const loader = ({ signal }) => (
        Object.assign(load, { hasBegun: true, signal }),
        end.opened.then((finish) => finish())
      );
      const result = this.get(loader, options);
      result.catch(() => undefined);
      await nextTurn();
      return Object.assign(load, {
        result,
        finish: (value = undefined) => (end.open(() => value), nextTurn()),
        fail: (error) => (end.open(() => Promise.reject(error)), nextTurn()),
      });
    },
  });
}
