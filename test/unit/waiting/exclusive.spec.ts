import { ExclusiveMachine } from '../../../lib/core/waiting/exclusive.js';
import { play } from './play.js';

const HELD = 'join:2 granted';

const TABLE = [
  // What, events, the state after them, and the effects of the last.
  ['asks for its first caller', 'join', 'asking', 'ask 1'],
  ['asks for one caller at a time', 'join join', 'asking', ''],
  ['keeps a caller who will not wait behind the head too', 'join refused try', 'sleeping', 'listen, wake in 700'],
  ['awaits an answer even if nobody wants it any more', 'join leave', 'asking', ''],
  ['P7: polls on the next common tick', 'join refused', 'sleeping', 'listen, wake in 700'],
  ['asks at that tick', 'join refused wait:700', 'asking', 'ask 1'],
  ['wakes when the holder expires, if that is sooner', 'join refused:40', 'sleeping', 'listen, wake in 40'],
  ["wakes when another's turn ends", 'join not-our-turn:250', 'sleeping', 'listen, wake in 250'],
  ['asks on a message', 'join refused woken', 'asking', 'ask 1'],
  ['remembers a message that overtook the refusal', 'join woken refused', 'asking', 'ask 1'],
  ['P7: sits out a back-off, whatever it hears', 'join woken split:80 wait:30 woken', 'sleeping', 'listen, wake in 50'],
  ['asks when that is over', 'join split:80 wait:80', 'asking', 'ask 1'],
  ['P8: makes a last try during a back-off', 'join split:80 deadline', 'asking', 'ask 1'],
  ['ends a back-off with the next answer', 'join split:80 deadline refused join woken', 'asking', 'ask 1'],
  ['wakes sooner when its turn is near', 'join refused woken:250', 'sleeping', 'listen, wake in 250'],
  ['is never put off by that', 'join refused:40 woken:250', 'sleeping', 'listen, wake in 40'],
  ['P8: makes a last try for a caller who has seen no holder', 'join refused deadline', 'asking', 'ask 1'],
  ['rests when its last caller leaves', 'join refused leave', 'idle', 'rest'],
  ['asks at once after a rest', 'join refused leave join', 'asking', 'ask 1'],
  ['asks for the next when an attempt was not needed', 'join:2 leave not-needed', 'asking', 'ask 1'],
  ['leaves the end of an outage to the connection', 'join woken outage', 'recovering', ''],
  ['asks when Redis is worth asking again', 'join outage woken', 'asking', 'ask 1'],
  ['pauses after a grant that it handed back', 'join handed-back', 'recovering', 'wake in 150'],

  ['needs no timer for a hold with nobody behind it', 'join granted', 'held', 'rest'],
  ['watches over a hold that somebody waits for', HELD, 'held', 'wake in 1000'],
  ['does not put that off', `${HELD} wait:400 join`, 'held', 'wake in 600'],
  ['P7: verifies such a hold as often as it would poll', `${HELD} wait:1000`, 'held', 'verify, wake in 1000'],
  ['starts that time afresh for a new caller', `${HELD} leave wait:2000 join`, 'held', 'wake in 1000'],
  ['ignores messages during a hold', `${HELD} woken`, 'held', 'wake in 1000'],
  ['waits for a release to be answered', `${HELD} release woken`, 'releasing', ''],
  ['keeps a release in mind with nobody behind it', 'join granted release', 'releasing', 'rest'],
  ['rests after that release', 'join granted release released', 'idle', 'rest'],
  ['asks after a loss', `${HELD} wait:9 lost`, 'asking', 'ask 1'],
  ['asks after a release that nobody heard', `${HELD} wait:9 release released`, 'asking', 'ask 1'],
  ['P14: waits for its next turn after calling another', `${HELD} release requeued`, 'sleeping', 'listen, wake in 700'],
  ['watches over the turn that it called', `${HELD} release requeued:250`, 'sleeping', 'listen, wake in 250'],
  ['remembers a call that overtook the release', `${HELD} release woken requeued`, 'asking', 'ask 1'],

  ['keeps the lock from outsiders within its slice', `${HELD} wait:4 release released:1`, 'asking', 'ask 1'],
  ['makes way for them after it', `${HELD} wait:5 release released:1`, 'sleeping', 'listen, wake in 5'],
  [
    'makes way for them with a caller who comes straight back',
    'join granted wait:5 release released:1 wait:1 join',
    'sleeping',
    'listen, wake in 4',
  ],
  [
    'counts several short holds as one slice',
    'join:3 granted wait:3 release released:1 granted wait:3 release released:1',
    'sleeping',
    'listen, wake in 5',
  ],
  [
    'begins a new slice after a refusal',
    'join:3 granted wait:3 release released:1 refused woken granted wait:3 release released:1',
    'asking',
    'ask 1',
  ],
  [
    'begins a new slice after making way',
    'join:3 granted wait:5 release released:1 wait:5 granted wait:3 release released:1',
    'asking',
    'ask 1',
  ],
];

describe('the exclusive machine', () => {
  for (const [title, events, ...expected] of TABLE)
    it(title, () => expect(play((queue) => new ExclusiveMachine(queue), events)).toEqual(expected));
});

describe('P14: a slice', () => {
  for (const [title, { roundTrip, body }, callers] of [
    ['lasts 5 ms beside Redis', { roundTrip: 0.1, body: 1 }, 5],
    ['has eight round trips of overtime further away', { roundTrip: 1, body: 3.25 }, 4],
    ['never lasts over 20 ms', { roundTrip: 3000, body: 7 }, 3],
    ['has room for only four more callers in its overtime', { roundTrip: 3000, body: 0.125 }, 44],
  ] as const) {
    it(title, () => {
      const machine = new ExclusiveMachine(undefined);
      let [time, served] = [5000, 0];
      machine.answered({ is: 'granted' }, time - roundTrip, time);
      do [time, served] = [time + body, served + 1];
      while (machine.allowHandOff(time) && served < 100);
      expect(served).toBe(callers);
    });
  }
});
