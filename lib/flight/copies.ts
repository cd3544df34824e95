import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../core/base/clock.js';
import type { Caller } from './caller.js';
import type { StoredResult } from './source.js';

/** How long copies may be parsed before the event loop gets a pass. */
const SLICE = 5;
/** JSON this short costs less to parse than the rest of its call does. */
const SHORT_TEXT = 1024;

/** A caller's own copy of a result. It is boxed because `undefined` is a result too. */
export interface Copy {
  readonly value: unknown;
}

export function parse(text: string | undefined, { options }: Caller): Copy {
  return { value: text === undefined ? undefined : (options.serializer ?? JSON).parse(text) };
}

/** Parses a client's copies in slices. A crowd on one large result would otherwise hold up its renewals. */
export class Copies {
  private spent = 0;
  /** The last in line for a later slice. */
  private last: Promise<unknown> | undefined;

  constructor(private readonly clock: Clock) {}

  /** `undefined` if the caller cannot parse the result, which is then a miss for it. */
  make(result: StoredResult, caller: Caller): Copy | undefined | Promise<Copy | undefined> {
    if (!caller.options.serializer && (result.text?.length ?? 0) <= SHORT_TEXT) return tryToParse(result, caller);
    if (!this.last && this.spent < SLICE) return this.timed(result, caller);
    const copy: Promise<Copy | undefined> = Promise.resolve(this.last).then(async () => {
      if (this.spent >= SLICE) {
        await setImmediate();
        this.spent = 0;
      }
      if (this.last === copy) this.last = undefined;
      return this.timed(result, caller);
    });
    return (this.last = copy);
  }

  private timed(result: StoredResult, caller: Caller): Copy | undefined {
    const start = this.clock.now();
    const copy = tryToParse(result, caller);
    this.spent += this.clock.now() - start;
    return copy;
  }
}

function tryToParse({ id, text }: StoredResult, caller: Caller): Copy | undefined {
  try {
    return parse(text, caller);
  } catch {
    caller.unusable = id;
    return undefined;
  }
}
