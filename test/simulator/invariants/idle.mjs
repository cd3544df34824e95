// No lock lies idle while somebody waits. A lost wake-up shows here, and so does a key that has no owner.
import { LONG_TERM_LEASE } from '../workloads/election.mjs';
import { world } from '../world/world.mjs';
import { idleLimitOf } from './time.mjs';

/** How long a dead fair waiter keeps its place. */
const FAIR_HEARTBEAT_TIMEOUT = 6000;
/** For how long freed permits may lie unused the second time that they gather, and a poll to notice the end. */
const LONGEST_GATHERING = 3000;

/** Whether what is inside, or rightly ahead, explains why this call waits. */
function hasReasonToWait(call, ledger) {
  const [{ group, capacity }] = call.resources;
  // A fixed lease frees the lock on time, whether or not its body has ended.
  const inside = [...ledger.holds].filter(
    (hold) => hold.resource.group === group && (hold.isValid || !hold.call.options.leaseTime),
  );
  const waiting = [...ledger.calls].filter((other) => other.isWaiting && other.resources[0].group === group);
  if (call.kind === 'read')
    return [...inside, ...waiting].some(({ kind, call }) => kind === 'write' || call?.continues);
  // Freed permits may gather for a larger request, which is judged in its turn.
  if (inside.length > 0 && waiting.some(({ weight }) => weight > call.weight && weight <= capacity)) return true;
  return inside.reduce((sum, hold) => sum + hold.call.weight, call.weight) > capacity;
}

/** A plain semaphore has no total, so permits gather for a while even for a request that can never be met. */
function waitsBesideImpossible({ resources: [resource] }, ledger) {
  const isImpossible = ({ resources, weight }) => resources[0] === resource && weight > resource.capacity;
  return resource.type === 'count' && [...ledger.calls].some(isImpossible);
}

export function noLockLiesIdle(run, fail) {
  const { plan, ledger, servers } = run;
  /** For each group of names, until when it is known to have been taken. */
  const takenUntil = new Map();
  const keep = ({ group }, time) => takenUntil.set(group, Math.max(time, takenUntil.get(group) ?? 0));
  const touched = new Map();
  const [excusedAt, gatheredAt] = [new WeakMap(), new WeakMap()];

  const endHold = ({ resource, call }) => keep(resource, world.now + (call.options.holdAtLeast ?? 0));
  return {
    keep,
    begin: ({ process, resources }) => touched.set(process, new Set([...(touched.get(process) ?? []), ...resources])),
    enter(hold) {
      if (hold.call.ticket) takenUntil.delete(hold.resource.group);
      endHold(hold);
    },
    exit: (hold) => (hold.isValid || !hold.call.options.leaseTime) && endHold(hold),
    end({ isWaiting, error, options, resources }) {
      // It may have had the turn. With no message to say that it has gone, the others need one more poll.
      const hasLeft = ['AbortError', 'ClientClosedError'].includes(error?.name) || options.waitTime >= 300;
      if (isWaiting && hasLeft && plan.weather.lostMessages > 0) keep(resources[0], world.now);
    },
    lose({ resource, call }) {
      // The holder is told a tenth early.
      const lease = Math.max(call.options.leaseTime ?? 0, (call.continues ?? call).extension ?? 0);
      keep(resource, world.now + lease / 8 + (call.options.holdAtLeast ?? 0));
      // A hold that a close cuts short is left to expire (P10).
      if (call.process.closingSince !== undefined)
        keep(resource, world.now + Math.max(lease, plan.client.lockWatchdogTimeout));
    },
    death(process) {
      if (process.leftNothing) return;
      const lease = Math.max(plan.client.lockWatchdogTimeout, LONG_TERM_LEASE, FAIR_HEARTBEAT_TIMEOUT);
      for (const resource of touched.get(process) ?? []) keep(resource, Math.max(world.now, run.trouble.until) + lease);
    },
    tick() {
      if (servers.some(({ hasLostMarkers }) => hasLostMarkers)) return;
      for (const call of ledger.calls) {
        const [resource] = call.resources;
        if (!call.isWaiting || ['latch', 'resume'].includes(call.kind) || resource.mayBeShort) continue;
        // No term begins once closing has.
        if (call.kind === 'leader' && call.process.closingSince !== undefined) continue;
        if (['semaphore', 'expirable'].includes(call.kind) && servers[0].wipedAt >= 0) continue;
        if (hasReasonToWait(call, ledger)) excusedAt.set(call, world.now);

        const since = Math.max(
          excusedAt.get(call) ?? call.since,
          takenUntil.get(resource.group) ?? 0,
          run.recoveredAt(),
        );
        // Rivals that split a red lock's vote back off at random, perhaps more than once.
        const hearsReleases = resource.type !== 'red';
        const limit = idleLimitOf(plan, hearsReleases);
        if (world.now - since < LONGEST_GATHERING && waitsBesideImpossible(call, ledger))
          gatheredAt.set(call, world.now);
        if (world.now - Math.max(since, gatheredAt.get(call) ?? 0) > limit) {
          fail(`${call.title} waits, though nothing has kept it out for ${Math.round(world.now - since)} ms`);
        }
      }
    },
  };
}
