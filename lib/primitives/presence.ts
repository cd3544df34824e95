import type { Post, PresenceStore, StoredPost, Topic } from '../core/contract/presence.js';
import { defineScript } from '../redis/script.js';
import type { RedisTransport } from '../redis/transport.js';

// Java reads neither.
export const presenceKey = (topic: Topic, tag: string) => `redisson_${topic}:${tag}`;
const presenceExpiryKey = (topic: Topic, tag: string) => `redisson_${topic}_expiry:${tag}`;

/** How many clients' posts about one name are read. */
const MOST_AUTHORS = 256;

/**
 * `posts` maps each author to "round time text", and `expiries` maps it to when that ends. The field `version` of
 * `posts` names the latest post that was no repeat.
 */
const presence = defineScript('', {
  post: {
    keys: ['posts', 'expiries'],
    args: ['author', 'round', 'text', 'ttl', 'is_repeat'],
    lua: `
      local time = clock()
      for _, dead in ipairs(call('zrangebyscore', expiries, '-inf', time, 'limit', 0, ${MOST_AUTHORS})) do
        call('hdel', posts, dead)
        call('zrem', expiries, dead)
      end
      local stored = call('hget', posts, author)
      if stored and tonumber(stored:match('^%d+')) > tonumber(round) then return 0 end
      if is_repeat == '0' or not stored then call('hset', posts, 'version', author .. ' ' .. round) end
      if text == '' then
        call('hdel', posts, author)
        call('zrem', expiries, author)
      else
        call('hset', posts, author, string.format('%s %.0f ', round, time) .. text)
        call('zadd', expiries, time + ttl, author)
      end
      local last = tonumber(call('zrange', expiries, -1, -1, 'withscores')[2]) or time
      call('pexpire', posts, last - time)
      call('pexpire', expiries, last - time)
      return 1`,
  },
  readPosts: {
    keys: ['posts', 'expiries'],
    lua: `
      local time, found = clock(), {}
      for _, author in ipairs(call('zrangebyscore', expiries, time + 1, '+inf', 'limit', 0, ${MOST_AUTHORS})) do
        local stored_at, text = (call('hget', posts, author) or ''):match('^%d+ (%d+) (.*)$')
        if text then found[#found + 1] = { author, text, time - stored_at } end
      end
      return found`,
  },
  // An expiry writes nothing, so the number of live posts is part of it.
  postsVersion: {
    keys: ['posts', 'expiries'],
    lua: `
      local live = call('zcard', expiries) - #call('zrangebyscore', expiries, '-inf', clock())
      return live == 0 and '' or live .. ' ' .. (call('hget', posts, 'version') or '')`,
  },
});

export class RedisPresence implements PresenceStore {
  constructor(
    private readonly transport: RedisTransport,
    readonly keyPrefix: string,
  ) {}

  async post(topic: Topic, name: string, { author, round, text, timeToLive, isRepeat }: Post): Promise<void> {
    const args = [author, round, text, timeToLive, isRepeat ? 1 : 0];
    await this.transport.call(presence.post, name, this.keysOf(topic, name), args).reply;
  }

  async read(topic: Topic, name: string): Promise<StoredPost[]> {
    const reply = await this.transport.call(presence.readPosts, name, this.keysOf(topic, name)).reply;
    return (reply as [string, string, number][]).map(([author, text, age]) => ({ author, text, age }));
  }

  version(topic: Topic, name: string): Promise<string> {
    return this.transport.call(presence.postsVersion, name, this.keysOf(topic, name)).reply as Promise<string>;
  }

  private keysOf(topic: Topic, name: string): string[] {
    const { tag } = this.transport.keyOf(name);
    return [presenceKey(topic, tag), presenceExpiryKey(topic, tag)];
  }
}
