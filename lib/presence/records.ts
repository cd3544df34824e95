// What clients post about their long holds and waits, and how it is read back.
import * as v from 'valibot';
import type { PresenceStore, Topic } from '../core/contract/presence.js';

const optionalText = v.optional(v.string());

const call = {
  kind: v.string(),
  label: optionalText,
  traceId: optionalText,
  /** On the author's own clock. */
  since: v.number(),
};

const activity = v.object({
  /** `id` is the holder's, as its lock stores it. */
  holds: v.array(v.object({ ...call, id: optionalText })),
  waits: v.array(v.object(call)),
  /** How many there are of each kind. `waits` are the oldest of them. */
  waiters: v.record(v.string(), v.number()),
});

const linkEnd = {
  /** Unique to this hold or wait, which a holder's id is not: a hand-off passes that on. */
  id: v.string(),
  name: v.string(),
  kind: v.string(),
  family: v.string(),
  label: optionalText,
  /** How many permits it has or asks for. */
  weight: v.optional(v.number()),
  /** For a re-entry, the hold in which it and its siblings exclude one another. */
  within: optionalText,
};

const link = v.object({
  hold: v.object(linkEnd),
  /** `permits` is how many have to be held to keep this wait out. */
  wait: v.object({ ...linkEnd, permits: v.optional(v.number()) }),
});

const recordOf = <Body extends v.GenericSchema>(body: Body) =>
  v.pipe(
    v.string(),
    v.parseJson(),
    v.object({
      keyPrefix: v.string(),
      name: v.string(),
      time: v.number(),
      beat: v.number(),
      isVersioned: v.optional(v.boolean()),
      body,
    }),
  );

const RECORDS = { activity: recordOf(activity), links: recordOf(v.array(link)) };

export type Activity = v.InferOutput<typeof activity>;

/** A hold whose caller is waiting for something else. A writer that keeps new readers out is its own `hold`. */
export type Link = v.InferOutput<typeof link>;

/** A link as some process reads it. */
export interface SeenLink extends Link {
  /** Rises while its author vouches for it. See `Suspects`. */
  readonly beat: number;
  /** Its author changes the store's `version` along with its links. Release 0acadfc does not. */
  readonly isVersioned?: boolean;
}

/** A hold or wait as another process sees it. */
export interface SeenCall {
  readonly author: string;
  readonly id?: string;
  readonly kind: string;
  readonly label?: string;
  readonly traceId?: string;
  readonly age: number;
}

export interface SeenActivity {
  readonly holds: SeenCall[];
  readonly waits: SeenCall[];
  /** How many waits there are of each kind. */
  readonly waiters: ReadonlyMap<string, number>;
}

/** Leaves out what is in a shape that this version does not know, or is about a namesake: "a" and "{a}" share keys. */
async function readRecords<T extends Topic>(store: PresenceStore, topic: T, name: string) {
  return (await store.read(topic, name)).flatMap(({ author, text, age }) => {
    const parsed = v.safeParse(RECORDS[topic], text);
    if (!parsed.success || parsed.output.keyPrefix + parsed.output.name !== store.keyPrefix + name) return [];
    return [{ author, age, record: parsed.output }];
  });
}

/** The long holds and waits of a name in all processes, oldest first. */
export async function readActivity(store: PresenceStore, name: string): Promise<SeenActivity> {
  const posts = await readRecords(store, 'activity', name);
  const all = (part: 'holds' | 'waits') =>
    posts
      .flatMap(({ author, age, record: { time, body } }) =>
        body[part].map(({ since, ...call }) => ({ ...call, author, age: Math.round(time - since + age) })),
      )
      .sort((a, b) => b.age - a.age);
  const waiters = new Map<string, number>();
  for (const [kind, count] of posts.flatMap(({ record }) => Object.entries(record.body.waiters))) {
    waiters.set(kind, (waiters.get(kind) ?? 0) + count);
  }
  return { holds: all('holds'), waits: all('waits'), waiters };
}

/** What the holders of a name are waiting for, by the reader's names. Waits outside its `keyPrefix` are left out. */
export async function readLinks(store: PresenceStore, name: string, exceptAuthor?: string): Promise<SeenLink[]> {
  const posts = (await readRecords(store, 'links', name)).filter(({ author }) => author !== exceptAuthor);
  return posts.flatMap(({ record: { keyPrefix, beat, isVersioned, body } }) =>
    body.flatMap(({ hold, wait }) => {
      const awaited = keyPrefix + wait.name;
      if (!awaited.startsWith(store.keyPrefix)) return [];
      return [
        { hold: { ...hold, name }, wait: { ...wait, name: awaited.slice(store.keyPrefix.length) }, beat, isVersioned },
      ];
    }),
  );
}
