/** Somebody who holds a lock, or has a place in its fair queue. */
export interface Party {
  /** What Redis stores for it. `forceUnlock` takes this as `holder`. */
  readonly id: string;
  /** What the id says that it runs on. */
  readonly runtime: 'node' | 'java' | 'unknown';
  /** The last 28 characters of a Node process's host name. */
  readonly host?: string;
  /** A Node process's id. */
  readonly pid?: number;
  /** No process holds it: it is kept for whoever has its ticket. */
  readonly detached?: true;
}

/** The label, age and trace id are known only for a Node holder, once it has held the lock for about a second. */
export interface Holder extends Party {
  /** The call's `label`. A detached lock shows its own at once. */
  readonly label?: string;
  /** The time since it got the lock. */
  readonly heldFor?: number;
  /** The OpenTelemetry trace that the call was made in. */
  readonly traceId?: string;
}

/** A Node caller that has waited for about a second or more. */
export interface Waiting extends Omit<Holder, 'id' | 'heldFor'> {
  /** The time since the call began. */
  readonly waitedFor: number;
}

/** What is held under one name, by any process. Times are in milliseconds. */
export interface LockReport {
  /** Without the `keyPrefix`. */
  readonly name: string;
  /** Nothing stored marks a plain lock, or a fair one with no waiters: both are `lock`. */
  readonly kind: 'lock' | 'fair' | 'fenced' | 'read' | 'write' | 'permit' | 'flight';
  /** Oldest first. Of permits, up to 1,000. */
  readonly holders: Holder[];
  /** The time until it expires unless it is renewed, or -1 for never. */
  readonly ttl: number;
  /** Of a fair lock. */
  readonly queueLength: number;
  /** The first 100 in a fair lock's queue. */
  readonly queue: Party[];
  /** A fenced lock's last token. */
  readonly token?: number;
  /** How many have waited for about a second or more, or are in the fair queue. */
  readonly waiters: number;
  /** The longest of those waits. */
  readonly waiting: Waiting[];
}
