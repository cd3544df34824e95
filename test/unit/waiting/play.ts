const OUTCOMES = {
  granted: { is: 'granted' },
  filled: { is: 'granted', leavesNoRoom: true },
  refused: { is: 'refused' },
  'not-our-turn': { is: 'not-our-turn' },
  'handed-back': { is: 'handed-back', why: 'late' },
  'not-needed': { is: 'not-needed' },
  outage: { is: 'outage' },
};

/** Polls fall on whole seconds, so the first is 700 ms after this. */
const START = 300;

/**
 * Plays `events` on a machine whose queue only counts. Gives its state and the effects of the last event, with times
 * counted from that event. An event is a word, with a number after a colon if it needs one.
 */
export function play(newMachine, events) {
  let time = START;
  let effects = [];
  const queue = {
    count: 0,
    attemptsInFlight: 0,
    hasOverdue: false,
    pollInterval: 1000,
    // Attempts are answered in order, so the head is among those that ask, unless the test says otherwise.
    newcomersAsking: 0,
    get isHeadAsking() {
      return queue.attemptsInFlight > queue.newcomersAsking;
    },
    ask(most) {
      const asked = Math.min(most, queue.count - queue.attemptsInFlight);
      queue.attemptsInFlight += asked;
      if (asked > 0) effects.push(`ask ${asked}`);
      return queue.count > queue.attemptsInFlight;
    },
    listen: () => effects.push('listen'),
    verifyHold: () => effects.push('verify'),
    wakeAt: (at) => at !== Infinity && effects.push(`wake in ${Math.round(at - time)}`),
    rest: () => effects.push('rest'),
  };
  const machine = newMachine(queue);
  const come = (willWait) => {
    const isHead = queue.count++ === queue.attemptsInFlight;
    if (!machine.letsNewcomerAsk(willWait)) return;
    queue.attemptsInFlight++;
    if (!isHead) queue.newcomersAsking++;
    effects.push('newcomer asks');
  };
  const steps = {
    join: (count = 1) => Array.from({ length: count }, () => come(true)),
    try: () => come(false),
    leave: () => queue.count--,
    deadline: () => (queue.hasOverdue = true),
    wait: (ms) => (time += ms),
    woken: (ms = 0) => machine.woken(time + ms),
    release: () => machine.releasing(),
    released: (listeners = 0) => machine.vacated({ held: true, listeners }, time),
    requeued: (retryIn) => machine.vacated({ held: true, listeners: 0, next: { is: 'not-our-turn', retryIn } }, time),
    lost: () => machine.vacated(undefined, time),
    split: (backOff) => answer({ is: 'not-our-turn', backOff }, backOff),
  };
  const answer = (outcome, retryIn) => {
    queue.attemptsInFlight--;
    queue.newcomersAsking = Math.min(queue.newcomersAsking, queue.attemptsInFlight);
    queue.hasOverdue = false;
    if (outcome.is === 'granted') queue.count--;
    machine.answered({ ...outcome, retryIn }, time, time);
  };

  const { random } = Math;
  Math.random = () => 0.5;
  try {
    for (const event of events.split(' ')) {
      const [word, text] = event.split(':');
      const number = text === undefined ? undefined : Number(text);
      effects = [];
      if (word in OUTCOMES) answer(OUTCOMES[word], number);
      else steps[word](number);
      machine.advance(time);
    }
  } finally {
    Math.random = random;
  }
  return [machine.state, effects.join(', ')];
}
