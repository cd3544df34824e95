import { flight } from './flight.mjs';
import { lock, tryLock } from './locks.mjs';
import { expirable, permit, semaphore } from './permits.mjs';

const on = (name, kind) => (app) => lock(app, [app.resources[name]], kind);
const asking = (acquire, weight) => (app) => acquire(app, weight ?? app.plan.permits);

/** Each lists its roles. A caller keeps one role for the whole run. */
export const CONTESTS = {
  plain: [on('a', 'plain')],
  fenced: [on('row', 'fenced')],
  fair: [on('queue', 'fair')],
  writers: [on('prices', 'write')],
  'readers beside writers': [on('prices', 'write'), on('prices', 'read'), on('prices', 'write')],
  'a writer beside readers': [on('prices', 'read'), on('prices', 'write'), on('prices', 'read')],
  'fair beside plain': [on('mixed', 'plain'), on('mixed', 'fair')],
  'waiters beside tryLock': [(app) => tryLock(app, app.resources.a), on('a', 'plain')],
  permits: [permit],
  semaphore: [asking(semaphore, 1)],
  'large requests of a semaphore': [asking(semaphore, 1), asking(semaphore), asking(semaphore, 1)],
  expirable: [asking(expirable, 1)],
  'large requests of an expirable semaphore': [asking(expirable, 1), asking(expirable), asking(expirable, 1)],
  'failing loads': [(app) => flight(app, true)],
};
