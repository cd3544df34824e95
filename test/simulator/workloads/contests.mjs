import { flight, forgetOwnLoad } from './flight.mjs';
import { lock, tryLock } from './locks.mjs';
import { expirable, permit, semaphore, tryPermit } from './permits.mjs';

const on = (name, kind) => (app) => lock(app, [app.resources[name]], kind);
const small = (acquire) => (app) => acquire(app, 1);
const large = (acquire) => (app) => acquire(app, app.plan.permits);
const impossible = (acquire) => (app) => acquire(app, app.plan.permits + 1);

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
  permits: [small(permit)],
  'large requests of permits': [small(permit), large(permit), small(permit)],
  'permits beside tries': [tryPermit, small(permit)],
  semaphore: [small(semaphore)],
  'large requests of a semaphore': [small(semaphore), large(semaphore), small(semaphore)],
  'an impossible request of a semaphore': [small(semaphore), impossible(semaphore), small(semaphore)],
  expirable: [small(expirable)],
  'large requests of an expirable semaphore': [small(expirable), large(expirable), small(expirable)],
  'an impossible request of an expirable semaphore': [small(expirable), impossible(expirable), small(expirable)],
  'failing loads': [(app) => flight(app, true)],
  'forgotten loads': [forgetOwnLoad],
};
