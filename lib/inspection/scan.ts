// Finds names by their keys. Only the keys' names and types leave Redis here.
import type { Connection } from '../redis/connection.js';
import type { RedisTransport } from '../redis/transport.js';
import { escapeGlob, matcherOf } from './glob.js';

/** The names to look for: those under `keyPrefix` that match a Redis glob. */
export interface Search {
  readonly transport: RedisTransport;
  readonly keyPrefix: string;
  readonly pattern: string;
}

/** One family of keys, and what to do with each name that has one. */
export interface Target {
  readonly type: 'hash' | 'zset';
  /** Makes a helper key from a name's tag. Left out for the name's own key. */
  readonly keyOf?: (tag: string) => string;
  readonly visit: (name: string) => Promise<void>;
}

/** Goes through the keys once, for all the targets. It may visit a name twice. */
export async function scan({ transport, keyPrefix, pattern }: Search, targets: readonly Target[]): Promise<void> {
  const matches = matcherOf(pattern);
  const findsIn = (key: string) =>
    targets.flatMap((target) =>
      ownersOf(key, target)
        .filter((owner) => owner.startsWith(keyPrefix))
        .map((owner) => ({ key, target, name: owner.slice(keyPrefix.length) }))
        .filter(({ name }) => matches(name) && transport.isUsableName(name)),
    );
  // Helper keys have the name in the middle. An open class or escape would swallow the last star.
  const match = `*${escapeGlob(keyPrefix)}${pattern.split(/[[\\]/)[0]}*`;

  await transport.onMasters(async (connection) => {
    let cursor = '0';
    do {
      const [next, keys] = await connection.request((redis) => redis.scan(cursor, 'MATCH', match, 'COUNT', 1000));
      const finds = await ofRightType(connection, keys.flatMap(findsIn));
      await Promise.all(finds.map(({ target, name }) => target.visit(name)));
      cursor = next;
    } while (cursor !== '0');
  });
}

/** The prefixed names that `key` could belong to. A tag has braces added, unless it has its own. */
function ownersOf(key: string, { keyOf }: Target): string[] {
  if (!keyOf) return [key];
  const [before, after] = keyOf('\0').split('\0');
  if (!key.startsWith(before) || !key.endsWith(after)) return [];
  const tag = key.slice(before.length, key.length - after.length);
  if (/^\{[^{]*\}$/.test(tag)) return [tag, tag.slice(1, -1)];
  return tag.includes('{') ? [tag] : [];
}

/** Spares the application's other keys a script call each. `SCAN` takes only one type, and some proxies none. */
async function ofRightType<Find extends { key: string; target: Target }>(connection: Connection, finds: Find[]) {
  if (finds.length === 0) return finds;
  const replies = await connection.request((redis) => redis.pipeline(finds.map(({ key }) => ['type', key])).exec());
  return finds.filter(({ target }, i) => {
    const [error, type] = replies?.[i] ?? [];
    // `SCAN` also gives keys that the ACL hides. After another error, such as a slot that has moved, the visit decides.
    return error ? !/^NOPERM\b.*\baccess\b.*\bkeys?\b/.test(error.message) : type === target.type;
  });
}
