import { world } from '../world/world.mjs';

/** A process that is paused, or has only just woken, has had no chance to be told. */
export const isAwake = (process) => !process.wasPausedSince(world.now - 3);

export const conflict = (kind, other) => kind !== 'read' || other !== 'read';

export function bodyHasItsLock(_run, fail) {
  return {
    enter({ isValid, call, process }) {
      // A downgraded read enters the ledger only after its write has left.
      if (!isValid && isAwake(process) && !call.continues) fail(`${call.title} began without its lock`);
    },
  };
}

export function oneHolder({ ledger }, fail) {
  return {
    enter(hold) {
      const { call, resource } = hold;
      if (!hold.isValid || resource.type === 'flight' || ledger.spansWipe(call) || !isAwake(hold.process)) return;
      // A wipe takes the marker that makes a repeated release count once, and these permits have no other record.
      if (resource.type === 'count' && ledger.servers[0].wipedAt >= 0) return;
      const rivals = ledger
        .holdsOf(resource)
        .filter((other) => other.isValid && conflict(hold.kind, other.kind) && !ledger.spansWipe(other.call));
      const awake = rivals.filter(({ process, handle }) => !handle || isAwake(process));
      if (awake.reduce((sum, other) => sum + other.call.weight, call.weight) > resource.capacity) {
        fail(`${call.title} is inside with ${awake.map((other) => other.call.title).join(' and ')}`);
      }
      if (resource.capacity === 1) for (const rival of rivals) rival.overtakenBy = call;
    },
    exit({ isValid, overtakenBy, call, process }) {
      if (isValid && overtakenBy && isAwake(process) && !ledger.spansWipe(call)) {
        fail(`${call.title} woke and still counted itself valid, after ${overtakenBy.title} had been inside`);
      }
    },
    branch(call, branch, inside) {
      if (inside.some(({ kind }) => conflict(kind, branch.kind))) fail(`two branches of ${call.title} overlap`);
    },
  };
}

export function holdAtLeastKeepsOthersOut({ ledger }, fail) {
  const kept = new Map();
  return {
    enter({ call, resource, isValid }) {
      if (call.continues || !isValid) return;
      const last = kept.get(resource);
      // The grant was no earlier than the call. Redis rounds to milliseconds.
      const early = last ? last.since + last.options.holdAtLeast - 2 - world.now : 0;
      if (early > 0 && !ledger.spansWipe(last))
        fail(`${call.title} is ${Math.ceil(early)} ms early after ${last.title}`);
      if (call.options.holdAtLeast) kept.set(resource, call);
    },
  };
}

export function tokensRise({ ledger }, fail) {
  const latest = new Map();
  return {
    enter({ call, resource, handle, isValid }) {
      if (!['fenced', 'leader'].includes(call.kind) || !isValid || ledger.spansWipe(call)) return;
      const last = latest.get(resource) ?? 0;
      if (!(handle.token > last)) fail(`${call.title} got the token ${handle.token} after ${last}`);
      latest.set(resource, handle.token);
    },
  };
}
