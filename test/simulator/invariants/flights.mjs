import { world } from '../world/world.mjs';
import { isAwake } from './exclusion.mjs';
import { roundTripOf } from './time.mjs';

const loadsWithoutRedis = (plan) => plan.flight.onUnavailable === 'load' && !plan.isCalm;
const numberOf = ({ id }) => Number(id.slice(1));

/** A call that starts after a `forget` has resolved gets no result, and no failure, of a load that began before it. */
export function forgetRule({ plan, ledger }, fail) {
  if (loadsWithoutRedis(plan)) return {};
  let latest;
  const forgetBefore = new WeakMap();
  return {
    begin: (call) => call.kind === 'load' && latest && forgetBefore.set(call, latest),
    end(call) {
      if (call.kind === 'forget' && !call.error && !(latest && numberOf(latest) > numberOf(call))) latest = call;
      const [forget, origin] = [forgetBefore.get(call), (call.result ?? call.error)?.origin];
      if (!forget || !origin || origin.callsBefore >= numberOf(forget) || ledger.spansWipe(forget)) return;
      fail(
        `${call.title} got the ${call.error ? 'failure' : 'result'} of ${origin.by}, which began before ${forget.title}`,
      );
    },
  };
}

export function oneLoad({ plan, ledger }, fail) {
  if (loadsWithoutRedis(plan)) return {};
  let lastForgetAt = -Infinity;
  return {
    // One that failed may yet arrive.
    end: ({ kind, error }) =>
      kind === 'forget' && (lastForgetAt = Math.max(lastForgetAt, error ? Infinity : world.now)),
    death: () => (lastForgetAt = Infinity),
    enter({ call, resource, isValid, process }) {
      if (resource.type !== 'flight' || !isValid || !isAwake(process) || ledger.spansWipe(call)) return;
      if ([...ledger.calls].some(({ kind }) => kind === 'forget')) return;
      for (const rival of ledger.holdsOf(resource)) {
        if (!rival.isValid || !isAwake(rival.process) || ledger.spansWipe(rival.call)) continue;
        if (lastForgetAt < Math.min(call.exposedSince, rival.call.exposedSince))
          fail(`${call.title} loads beside ${rival.call.title}`);
      }
    },
  };
}

export function resultsExpire({ plan }, fail) {
  return {
    end({ kind, result, since, title }) {
      if (kind !== 'load' || !result || !plan.isCalm) return;
      const overdue = since - result.loadedAt - (result.ttl > 0 ? result.ttl + (plan.flight.staleFor ?? 0) : 0);
      if (overdue > 3 + 5 * roundTripOf(plan)) fail(`${title} got a result ${Math.round(overdue)} ms after its end`);
    },
  };
}
