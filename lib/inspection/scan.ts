// Finds names by their keys. Only the keys' names and types leave Redis here.
import type { Connection } from '../redis/connection.js';
import type { RedisTransport } from '../redis/transport.js';
import { escapeGlob, matcherOf } from './glob.js';

const TYPES = "local types = {} for i, key in ipairs(KEYS) do types[i] = redis.call('type', key).ok end return types";

/** `SCAN` also gives the keys that the ACL hides. */
const HIDDEN = /^NOPERM\b.*\baccess\b.*\bkeys?\b/;

/** The names to look for: those under `keyPrefix` that match a Redis glob. */
export interface Search {
  readonly transport: RedisTransport;
  readonly keyPrefix: string;
  readonly pattern: string;
}

/** One family of keys, and what to do with each name that has one. */
interface Target {
  readonly type: 'hash' | 'zset';
  /** Makes a helper key from a name's tag. Left out for the name's own key. */
  readonly keyOf?: (tag: string) => string;
  readonly visit: (name: string) => Promise<void>;
}

/** Goes through the keys once, for all the targets. It may visit a name twice. */
export async function scan({ transport, keyPrefix, pattern }: Search, targets: readonly Target[]): Promise<void> {
  const matches = matcherOf(pattern);
  const findsIn = (keys: readonly string[], target: Target) =>
    keys
      .flatMap(ownersIn(target))
      .filter(({ owner }) => owner.startsWith(keyPrefix))
      .map(({ key, owner }) => ({ key, target, name: owner.slice(keyPrefix.length) }))
      .filter(({ name }) => matches(name) && transport.isUsableName(name));
  // Helper keys have the name in the middle. An open class or escape would swallow the last star.
  const match = `*${escapeGlob(keyPrefix)}${pattern.split(/[[\\]/)[0]}*`;

  await transport.onMasters(async (connection) => {
    let cursor = '0';
    do {
      const [next, keys] = await connection.request((redis) => redis.scan(cursor, 'MATCH', match, 'COUNT', 1000));
      const finds = targets.flatMap((target) => findsIn(keys, target));
      // This spares the application's other keys a script call each. SCAN takes only one type, and some proxies none.
      const types = await typesOf(
        connection,
        finds.map(({ key }) => key),
      );
      const wanted = finds.filter(({ target }, i) => (types[i] ?? target.type) === target.type);
      await Promise.all(wanted.map(({ target, name }) => target.visit(name)));
      cursor = next;
    } while (cursor !== '0');
  });
}

/** Gives the prefixed names that a key could belong to. A tag has braces added, unless it has its own. */
function ownersIn({ keyOf }: Target): (key: string) => { key: string; owner: string }[] {
  if (!keyOf) return (key) => [{ key, owner: key }];
  const [before, after] = keyOf('\0').split('\0');
  return (key) => {
    if (!key.startsWith(before) || !key.endsWith(after) || !key.includes('{')) return [];
    const tag = key.slice(before.length, key.length - after.length);
    return (/^\{[^{]*\}$/.test(tag) ? [tag, tag.slice(1, -1)] : [tag]).map((owner) => ({ key, owner }));
  };
}

/** `undefined` for a type that could not be learned, as when a slot has moved. */
async function typesOf(connection: Connection, keys: string[]): Promise<unknown[]> {
  if (keys.length === 0) return [];
  // One script costs Node far less than a command for each key. It fails as a whole if the ACL hides one of them.
  if (connection.capabilities.scriptReach === 'any') {
    const types = await connection.request((redis) => redis.eval(TYPES, keys.length, keys)).catch(() => undefined);
    if (types) return types as string[];
  }
  const replies = await connection.request((redis) => redis.pipeline(keys.map((key) => ['type', key])).exec());
  return (replies ?? []).map(([error, type]) => (HIDDEN.test(error?.message ?? '') ? 'none' : type));
}
