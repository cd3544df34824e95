// What a caller does while it holds a lock or a permit.
import { random } from '../world/random.mjs';
import { sleep } from '../world/timers.mjs';
import { LONGEST_LEASE_OPTION, PlannedError, uses, work } from './options.mjs';

/** Three branches re-enter at once. */
function branchOut({ locks, ledger }, call) {
  const inside = new Set();
  const reenter = () => {
    const branch = { kind: call.kind === 'write' ? random.pick(['read', 'write']) : call.kind };
    const body = async () => {
      ledger.emit('branch', call, branch, [...inside]);
      inside.add(branch);
      await sleep(random.spread(0.3, 5));
      inside.delete(branch);
    };
    const [{ name, capacity }] = call.resources;
    const waitTime = random.pick([0, 2, 100_000]);
    if (call.kind === 'permit') return locks.withPermit(name, body, { permits: capacity, waitTime });
    return locks.withLock(name, body, { kind: branch.kind, waitTime });
  };
  return Promise.allSettled([reenter(), reenter(), reenter()]);
}

/** Starts a read that outlives the write. Resolves once it is inside, or has failed. */
function downgrade({ locks, ledger, plan }, write, leaving) {
  const [resource] = write.resources;
  // It goes on under the write's lease.
  const options = { ...write.options, signal: undefined, waitTime: undefined };
  const about = { resources: [resource], kind: 'read', options, isWaiting: false, continues: write };
  return new Promise((resolve) => {
    const read = (call) => async (handle) => {
      resolve();
      await leaving;
      const hold = ledger.enter(call, resource, handle);
      await work(plan);
      ledger.exit(hold);
    };
    void ledger.track(about, (call) => locks.withLock(resource.name, read(call), { kind: 'read' })).then(resolve);
  });
}

export async function lockedBody(app, call, handle) {
  const { plan, ledger } = app;
  const holds = call.resources.map((resource) => ledger.enter(call, resource, handle));
  let leave;
  try {
    if (uses(plan, 'extend', 0.2)) {
      call.extension = random.pick([100, LONGEST_LEASE_OPTION]);
      await handle.extend(call.extension);
    }
    await work(plan);
    if (['lock', 'permits'].includes(call.resources[0].type) && call.kind !== 'multi' && uses(plan, 'nesting', 0.3))
      await branchOut(app, call);
    if (call.kind === 'write' && uses(plan, 'nesting', 0.4)) {
      await downgrade(app, call, new Promise((resolve) => (leave = resolve)));
    }
    if (uses(plan, 'throw', 0.2)) throw new PlannedError('the body failed');
  } finally {
    for (const hold of holds) ledger.exit(hold);
    leave?.();
  }
}
