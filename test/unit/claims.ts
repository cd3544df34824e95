// The shapes that pass between the core and a claim, in one place.
import { RedisUnavailableError } from '../../lib/core/contract/errors.js';
import { nextTurn } from '../support/wait.mjs';

export const outage = () => new RedisUnavailableError('Redis is down');

export const granted = (details = {}) => ({ is: 'granted', ...details });
export const refused = (details = {}) => ({ is: 'refused', ...details });
export const unanswered = (error = outage()) => ({ is: 'outage', error });
export const UNCONFIRMED = { is: 'handed-back', why: 'no-replica' };
export const WITHDRAWN = { is: 'not-needed' };

export const released = (held = true) => ({ held, listeners: 0 });

/** A request that the test answers. Each way to answer resolves once the answer has been acted on. */
export function openRequest(details = {}) {
  let resolve, reject;
  const reply = new Promise((...settlers) => ([resolve, reject] = settlers));
  return {
    ...details,
    at: performance.now(),
    reply,
    answer: (value) => (resolve(value), nextTurn()),
    fail: (error) => (reject(error), nextTurn()),
  };
}

/** A claim that only lists what it is asked. A request stays open, unless `answers` has a function for it. */
export function scriptedClaim(answers = {}) {
  const sent = { attempt: [], renew: [], release: [], downgrade: [], abandon: [] };
  const sender =
    (operation) =>
    (...args) => {
      const request = openRequest({ args });
      sent[operation].push(request);
      return answers[operation] ? answers[operation](...args) : request.reply;
    };
  return { sent, ...Object.fromEntries(Object.keys(sent).map((operation) => [operation, sender(operation)])) };
}

/** A grant of `claim`, from a queue that lists what it is told. `next` says who waits in it. */
export function grantOf(claim, { sentAt = performance.now(), token = undefined, next = 'nobody' } = {}) {
  const queue = {
    handOffs: 0,
    vacated: [],
    handOff: () => next === 'heir' && ++queue.handOffs > 0,
    beginRelease: () => next !== 'nobody',
    vacate: (_grant, outcome) => queue.vacated.push(outcome),
  };
  return { claim, token, sentAt, queue, lease: undefined };
}
