import { newLock, NOT_A_LOCK } from '../resources.mjs';
import { random } from '../world/random.mjs';
import { sleep } from '../world/timers.mjs';
import { lockedBody } from './body.mjs';
import { holdOptions, uses, work } from './options.mjs';

async function holdByHand(handle, body) {
  try {
    await handle.run(() => body(handle));
  } finally {
    await handle.unlock();
  }
}

export function lock(app, resources, kind, options = holdOptions(app.plan, kind)) {
  const { plan, ledger, locks } = app;
  const names = resources.length > 1 ? resources.map(({ name }) => name) : resources[0].name;
  return ledger.track({ resources, kind, options }, async (call) => {
    const body = (handle) => lockedBody(app, call, handle);
    if (uses(plan, 'by hand', 0.5)) await holdByHand(await locks.lock(names, { ...options, kind }), body);
    else await locks.withLock(names, body, { ...options, kind });
  });
}

/** Pauses only after a refusal, so that a loop of these is as greedy as can be. */
export async function tryLock(app, resource) {
  const { isWaiting } = await app.ledger.track(
    { resources: [resource], kind: 'plain', options: { waitTime: 0 } },
    async (call) => {
      const handle = await app.locks.tryLock(resource.name);

      if (handle) await holdByHand(handle, () => lockedBody(app, call, handle));
      else call.wasBusy = true;
    },
  );
  if (isWaiting) await sleep(random.spread(0.5, 20));
}

export function list(app) {
  const { a, b, c } = app.resources;
  return lock(
    app,
    random.pick([
      [a, b],
      [c, b],
      [c, a, b],
    ]),
    'plain',
  );
}

/** Locks of three kinds as one. */
export function multiLock(app) {
  const {
    plan,
    ledger,
    client,
    resources: { c, d, e },
  } = app;
  const options = holdOptions(plan, 'multi');
  const members = [client.getFencedLock('e'), client.getLock('c'), client.getFairLock('d')];
  return ledger.track({ resources: [c, d, e], kind: 'multi', options }, (call) =>
    client.getMultiLock(...members).withLock((handle) => lockedBody(app, call, handle), options),
  );
}

/** As in Java: an owner locks twice, and unlocks twice. */
export function counted(app) {
  const {
    plan,
    ledger,
    client,
    library,
    resources: { b },
  } = app;
  const options = { ...holdOptions(plan, 'plain'), reentrant: true };
  return ledger.track({ resources: [b], kind: 'plain', options }, (call) =>
    library.runAsOwner(async () => {
      const hold = ledger.enter(call, b, await client.getLock('b').lock(options));
      try {
        await client.getLock('b').lock();
        await client.getLock('b').unlock();
        await work(plan);
      } finally {
        ledger.exit(hold);
        await client.getLock('b').unlock();
      }
    }),
  );
}

export function redLock(app) {
  const { plan, ledger, process, client, resources } = app;
  const options = holdOptions(plan, 'red');
  const members = process.clients.slice(1).map((each) => each.getLock('stock'));
  return ledger.track({ resources: [resources.stock], kind: 'red', options }, (call) =>
    client.getRedLock(...members).withLock((handle) => lockedBody(app, call, handle), options),
  );
}

/** Nobody else ever wants this name, so no fault can make it busy. */
export function unshared(app) {
  const resource = newLock(`order-${app.ledger.totals.calls}`);
  return lock(app, [resource], random.pick(['plain', 'fair', 'fenced', 'read', 'write']));
}

export function wrongType(app) {
  return lock(app, [app.resources[NOT_A_LOCK[0]]], random.pick(['plain', 'fair', 'fenced', 'read', 'write']));
}
