import { bulk } from './resp.mjs';

/** Which sessions listen to what. */
export class Channels {
  #listeners = new Map();

  constructor(redis) {
    this.redis = redis;
  }

  get names() {
    return [...this.#listeners.keys()];
  }

  listenersOf(channel) {
    return this.#listeners.get(channel) ?? [];
  }

  /** Runs a `subscribe` or an `unsubscribe`, and gives its reply. */
  change(session, verb, channels) {
    const change = (channel) => {
      const listeners = this.#listeners.get(channel) ?? new Set();
      const method = verb === 'subscribe' ? 'add' : 'delete';
      listeners[method](session);
      session.channels[method](channel);
      if (listeners.size > 0) this.#listeners.set(channel, listeners);
      else this.#listeners.delete(channel);
      this.redis.setSubscribers(channel, listeners.size);
      return `*3\r\n${bulk(verb)}${bulk(channel)}:${session.channels.size}\r\n`;
    };
    return channels.map(change).join('');
  }
}
