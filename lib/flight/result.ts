// Turns what a loader gave into what is stored, and refuses what would not come back as it was meant.
import { isDate } from 'node:util/types';
import type { SummarisingLog } from '../core/base/log.js';
import { messageOf, printable, quote } from '../core/base/text.js';
import { ConfigError } from '../core/contract/errors.js';
import { lazinessOf } from '../core/reentry/body.js';
import type { Caller } from './caller.js';
import { type Copy, parse } from './copies.js';
import { LONGEST_LIFE } from './schema.js';
import type { NewResult } from './source.js';

const MOST_BYTES = 8 * 1024 * 1024;

export interface Loaded extends NewResult {
  /** For the caller that loaded. */
  readonly copy: Copy;
}

export function prepare(value: unknown, caller: Caller, log: Pick<SummarisingLog, 'warnOnce'>): Loaded {
  const { name, options } = caller;
  const { serializer = JSON, ttl, staleFor = 0 } = options;
  const orRefuse = <T>(step: () => T, advice: string): T => {
    try {
      return step();
    } catch (cause) {
      const message = `The result of ${quote(name)} cannot be stored: ${printable(messageOf(cause))}. ${advice}.`;
      throw new ConfigError(message, { lockName: name, cause });
    }
  };

  const { text, copy } = orRefuse(() => {
    const lazy = lazinessOf(value);
    if (lazy) throw new TypeError(`it is ${lazy}, so consume it in the load`);
    if (serializer === JSON && isEmptiedByJson(value)) throw new TypeError(`JSON empties a ${classOf(value)}`);
    const text = value === undefined ? undefined : checkText(serializer.stringify(value));
    return { text, copy: parse(text, caller) };
  }, 'Return less or plainer data, or pass a serializer');
  const life = typeof ttl === 'number' ? ttl : orRefuse(() => checkTtl(ttl(value)), 'Fix its ttl function');

  for (const lost of serializer === JSON ? classesIn(value) : []) {
    log.warnOnce(
      `class ${lost}`,
      `The result of ${quote(name)} has an instance of ${lost}, and callers get it without its class, so with no methods and no @Exclude. Return plain data, or pass a serializer that restores the class.`,
    );
  }
  return { text, copy, ttl: Math.ceil(life), staleFor: life > 0 ? Math.ceil(staleFor) : 0 };
}

function checkText(text: unknown): string {
  if (typeof text !== 'string') throw new TypeError('stringify gave no string');
  if (Buffer.byteLength(text) > MOST_BYTES) throw new RangeError('it is over 8 MiB');
  // It would reach Redis changed.
  if (!text.isWellFormed()) throw new TypeError('its text is not well-formed Unicode');
  return text;
}

function checkTtl(ttl: unknown): number {
  if (typeof ttl !== 'number' || Number.isNaN(ttl)) throw new TypeError('ttl gave no number of milliseconds');
  return Math.min(Math.max(ttl, 0), LONGEST_LIFE);
}

const isObject = (value: unknown): value is Record<PropertyKey, unknown> => typeof value === 'object' && value !== null;

/** `undefined` for plain data, also that of another realm, such as a test's sandbox. */
function classOf(value: object): string | undefined {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (Array.isArray(value) || !prototype || !Object.getPrototypeOf(prototype)) return undefined;
  return printable(prototype.constructor?.name || 'an unnamed class');
}

/** A collection, a `Response` or the like, whose contents are not properties; or a stream, or Nest's file of one. */
function isEmptiedByJson(value: unknown): value is object {
  if (!isObject(value) || !classOf(value) || typeof value.toJSON === 'function') return false;
  if (typeof value.pipe === 'function' || typeof value.getStream === 'function') return true;
  const tag = value[Symbol.toStringTag];
  return tag === 'Map' || tag === 'Set' || (tag !== undefined && Object.keys(value).length === 0);
}

/** JSON has been through `value`, so this meets no circle if it visits only what JSON does. */
function classesIn(value: unknown): Set<string> {
  const classes = new Set<string>();
  for (const pending = [value]; pending.length > 0;) {
    const next = pending.pop();
    if (!isObject(next) || isDate(next)) continue;
    const name = classOf(next);
    if (name) classes.add(name);
    if (typeof next.toJSON === 'function') continue;
    for (const inner of Array.isArray(next) ? next : Object.values(next)) pending.push(inner);
  }
  return classes;
}
