import { random } from '../world/random.mjs';
import { world } from '../world/world.mjs';
import { holdOptions, work } from './options.mjs';

const LONGEST_DETACH = 1500;

function renew({ ledger, locks }, resource, given) {
  const [leaseTime, askedAt] = [random.pick([300, LONGEST_DETACH]), world.now];
  return ledger.track({ resources: [resource], kind: 'renew', isWaiting: false, renewed: given }, async () => {
    try {
      ledger.emit('keep', resource, askedAt + leaseTime);
      const { token } = await locks.renew(given.text, leaseTime);
      given.goodUntil = Math.max(given.goodUntil, askedAt + leaseTime);
      return token;
    } finally {
      ledger.emit('keep', resource, world.now + leaseTime);
    }
  });
}

/** Takes the lock or resumes a ticket, old ones too, and then releases or detaches. Or it only renews a ticket. */
export function ticket({ plan, ledger, locks, resources: { export: resource } }) {
  const issued = (resource.tickets ??= []);
  const given = random.chance(0.7) ? (random.chance(0.8) ? issued.at(-1) : random.pick(issued)) : undefined;
  if (given && random.chance(0.2)) return renew({ ledger, locks }, resource, given);
  const options = holdOptions(plan, 'ticket');
  const about = { resources: [resource], kind: given ? 'resume' : 'fenced', options, ticket: given };
  return ledger.track(about, async (call) => {
    const handle = await (given
      ? locks.resume(given.text, options)
      : locks.lock('export', { ...options, kind: 'fenced' }));
    const hold = ledger.enter(call, resource, handle);
    await work(plan);
    ledger.exit(hold);
    if (random.chance(0.5)) return handle.unlock();

    const [leaseTime, askedAt] = [random.pick([300, LONGEST_DETACH]), world.now];
    ledger.emit('keep', resource, askedAt + leaseTime);
    const text = await locks.detach(handle, leaseTime);
    ledger.emit('keep', resource, world.now + leaseTime);
    issued.push({ text, token: handle.token, goodUntil: askedAt + leaseTime, from: call });
    ledger.emit('detach', issued.at(-1));
  });
}
