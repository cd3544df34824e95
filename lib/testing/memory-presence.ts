import type { Post, PresenceStore, StoredPost, Topic } from '../core/contract/presence.js';
import { now } from './memory-clock.js';
import type { MemoryConnection } from './memory-connection.js';
import type { MemoryServer } from './memory-server.js';

export class MemoryPresence implements PresenceStore {
  readonly keyPrefix = '';

  constructor(
    private readonly server: MemoryServer,
    private readonly connection: MemoryConnection,
  ) {}

  post(topic: Topic, name: string, { author, text, timeToLive }: Post): Promise<void> {
    return this.connection.request(name, () => {
      const posts = this.server.entry(name).posts[topic];
      if (text === '') posts.delete(author);
      else posts.set(author, { text, storedAt: now(), timeToLive });
    });
  }

  read(topic: Topic, name: string): Promise<StoredPost[]> {
    return this.connection.request(name, () =>
      [...this.server.entry(name).posts[topic]].flatMap(([author, { text, storedAt, timeToLive }]) => {
        const age = now() - storedAt;
        return age < timeToLive ? [{ author, text, age }] : [];
      }),
    );
  }

  async version(topic: Topic, name: string): Promise<string> {
    return (await this.read(topic, name)).map(({ text }) => text).join();
  }
}
