let state = 0;

/** Mulberry32: the one source of chance, for the simulator and the library alike. */
function next() {
  state = (state + 0x6d2b79f5) | 0;
  let mixed = Math.imul(state ^ (state >>> 15), state | 1);
  mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
  return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
}

export const random = {
  next,
  seed(seed) {
    state = Math.imul(seed, 0x9e3779b1);
  },
  chance: (probability) => probability > 0 && next() < probability,
  between: (least, most) => least + next() * (most - least),
  /** Each order of magnitude is as likely as the next, which suits times. */
  spread: (least, most) => least * (most / least) ** next(),
  integer: (least, most) => least + Math.floor(next() * (most - least + 1)),
  pick: (choices) => choices[Math.floor(next() * choices.length)],
  /** Each with this probability, and at least one. */
  some(choices, probability) {
    const chosen = choices.filter(() => next() < probability);
    return chosen.length > 0 ? chosen : [random.pick(choices)];
  },
};
