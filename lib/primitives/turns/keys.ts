import { processQueueKey, turnKey } from '../../redis/keys.js';

/** The queue of processes, by the names that its Lua gives the keys. */
export const TURN_KEYS = {
  /**
   * A sorted set of places. A score is the position, plus a half if the place was seen to be subscribed, plus a quarter
   * if it needs a long turn. Older instances read those fractions too.
   */
  waiting: processQueueKey,
  /** The place that has been called to a lock. Each place listens on this key's name plus its own id. */
  turn: turnKey,
  /** Where several are called at once: a sorted set of them, by when their turns end. */
  called: (tag: string) => `redisson_turn_called:${tag}`,
  /** A place whose next turn nobody may take. */
  kept: (tag: string) => `redisson_turn_kept:${tag}`,
  /** A hash of what only some places need: the length of a long turn, or how permits gather for a large request. */
  notes: (tag: string) => `redisson_turn_notes:${tag}`,
};

/** The one waiting place of a semaphore that listens for the releases of Java and older instances. */
export const lookoutKey = (tag: string) => `redisson_turn_lookout:${tag}`;
