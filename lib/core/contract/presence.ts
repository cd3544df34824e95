/** `activity` is what a client holds and awaits of a name. `links` is what its holders of that name are waiting for. */
export type Topic = 'activity' | 'links';

/** What one client says about one name. */
export interface Post {
  readonly author: string;
  /** Rises with each of the author's posts, so that one that comes late cannot replace a newer one. */
  readonly round: number;
  /** Empty to withdraw what was posted. */
  readonly text: string;
  readonly timeToLive: number;
  /** It tells of the same holds and waits as the post that it replaces. */
  readonly isRepeat?: boolean;
}

export interface StoredPost {
  readonly author: string;
  readonly text: string;
  /** Milliseconds since it was stored. */
  readonly age: number;
}

/** Where clients tell other processes of their long holds and waits. No lock depends on it. */
export interface PresenceStore {
  /** What goes before a name to make its key. Readers may have another, as the command line often does. */
  readonly keyPrefix: string;
  post(topic: Topic, name: string, post: Post): Promise<void>;
  read(topic: Topic, name: string): Promise<StoredPost[]>;
  /** Changes when a post comes, goes or is replaced, though it need not for a repeat. Empty if there are none. */
  version(topic: Topic, name: string): Promise<string>;
}
