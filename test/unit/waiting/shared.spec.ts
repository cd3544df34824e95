import { SharedMachine } from '../../../lib/core/waiting/shared.js';
import { play } from './play.js';

const BLOCKED = 'join refused';
/** Ten callers, whose head has been woken and is asking. */
const CALLED = `${BLOCKED} join:9 woken`;

const TABLES = {
  // What, events, the state after them, and the effects of the last.
  counted: [
    ['lets each newcomer ask while nothing is in the way', 'join join', 'open', 'newcomer asks'],
    ['stays open after a grant', 'join:2 granted', 'open', ''],
    ['rests after its last caller', 'join granted', 'open', 'rest'],
    ['awaits an answer even if nobody wants it any more', 'join leave', 'open', ''],
    ['P7: polls on the next common tick after a refusal', BLOCKED, 'blocked', 'listen, wake in 700'],
    ['asks at that tick', `${BLOCKED} wait:700`, 'blocked', 'ask 1'],
    ['wakes when a holder expires, if that is sooner', 'join refused:40', 'blocked', 'listen, wake in 40'],
    ["wakes when another's turn ends", 'join not-our-turn:250', 'blocked', 'listen, wake in 250'],
    ['keeps a newcomer behind the head', `${BLOCKED} join`, 'blocked', 'listen, wake in 700'],
    ['P8: lets one ask who will not wait', `${BLOCKED} try`, 'blocked', 'newcomer asks, listen, wake in 700'],
    ['P8: makes a last try for a caller who has seen no holder', `${BLOCKED} deadline`, 'blocked', 'ask 1'],
    ['has only the head ask on a message', CALLED, 'blocked', 'ask 1'],
    ['does not ask twice at once for the head', `${CALLED} woken`, 'blocked', ''],
    ['remembers a message that overtook the refusal', `${CALLED} woken refused`, 'blocked', 'ask 1'],
    ['sleeps again once that message is used up', `${CALLED} refused`, 'blocked', 'listen, wake in 700'],
    ['is never put off by a later message', 'join refused:40 woken:250', 'blocked', 'listen, wake in 40'],
    [
      'opens again when its last caller leaves',
      `${BLOCKED} woken:9 leave join refused`,
      'blocked',
      'listen, wake in 700',
    ],
    [
      'P14: waits for its next turn after a grant that left no room',
      `${CALLED} filled`,
      'blocked',
      'listen, wake in 700',
    ],
    ['has two more ask after a grant that left some', `${CALLED} granted`, 'draining', 'ask 2'],
    ['doubles that once half are answered', `${CALLED} granted granted`, 'draining', 'ask 4'],
    ['and no sooner', `${CALLED} granted granted granted`, 'draining', ''],
    ['opens when everyone has asked', `${BLOCKED} join:2 woken granted`, 'open', 'ask 2'],
    ['stops at a refusal', `${CALLED} granted refused refused`, 'blocked', 'listen, wake in 700'],
    ['begins with two again after one', `${CALLED} granted refused refused woken granted`, 'draining', 'ask 2'],
    ['asks for the next when an attempt was not needed', `${CALLED} leave not-needed`, 'blocked', 'ask 1'],
    ['leaves nobody without an attempt while open', 'join not-needed', 'open', 'ask 1'],
    ['leaves the end of an outage to the connection', 'join woken outage', 'recovering', ''],
    ['holds newcomers back meanwhile', 'join outage join', 'recovering', ''],
    ['asks when Redis is worth asking again', 'join outage woken', 'recovering', 'ask 1'],
    ['pauses after a grant that it handed back', 'join handed-back', 'recovering', 'wake in 150'],
  ],
  together: [
    ['P14: has everyone ask once the head is in', `${CALLED} granted`, 'open', 'ask 9'],
    ['but only so many at once', `${BLOCKED} join:3000 woken granted`, 'draining', 'ask 1024'],
  ],
  'in-order': [
    ['has each newcomer take its place', `${BLOCKED} join`, 'blocked', 'newcomer asks, listen, wake in 700'],
    ["does not hold the head's attempt back for them", `${BLOCKED} join:500 woken`, 'blocked', 'ask 1'],
  ],
};

for (const [sharing, table] of Object.entries(TABLES)) {
  describe(`the shared machine, ${sharing},`, () => {
    for (const [title, events, ...expected] of table)
      it(title, () => expect(play((queue) => new SharedMachine(queue, sharing as never), events)).toEqual(expected));
  });
}
