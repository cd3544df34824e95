import { random } from '../world/random.mjs';
import { election } from './election.mjs';
import { flight, forget } from './flight.mjs';
import { latch } from './latch.mjs';
import { counted, list, lock, multiLock, redLock, tryLock, unshared, wrongType } from './locks.mjs';
import { expirable, permit, semaphore } from './permits.mjs';
import { ticket } from './ticket.mjs';

const { chance, pick } = random;

/** Each makes one call, and records it in the ledger. */
export const WORKLOADS = {
  plain: (app) => lock(app, [app.resources[pick(['a', 'a', 'b'])]], 'plain'),
  tryLock: (app) => tryLock(app, app.resources.a),
  list,
  multi: multiLock,
  owner: counted,
  fair: (app) => lock(app, [app.resources.queue], 'fair'),
  fenced: (app) => lock(app, [app.resources.row], 'fenced'),
  mixed: (app) => lock(app, [app.resources.mixed], pick(['plain', 'fair', 'fenced'])),
  'read-write': (app) => lock(app, [app.resources.prices], pick(['read', 'write'])),
  red: redLock,
  unshared,
  'wrong type': wrongType,
  permit,
  semaphore,
  expirable,
  latch,
  flight: (app) => (chance(0.3) ? forget(app) : flight(app)),
  'read after write': (app) => forget(app).then(() => chance(0.7) && flight(app)),
  election,
  ticket,
};
