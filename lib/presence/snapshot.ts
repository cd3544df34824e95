/** What one client holds and waits for at one moment. Times are in milliseconds. */
export interface LockSnapshot {
  /** One for each lock or `withPermit` permit that is held. Re-entries are left out. */
  readonly holds: readonly {
    /** The lock's name. A list of names gives one entry for each. */
    readonly name: string;
    /** The kind of lock, such as `'plain'` or `'read'`, or `'permit'`. */
    readonly kind: string;
    /** The call's `label`, if it has one. */
    readonly label: string | undefined;
    /** The time since the caller got it. */
    readonly heldFor: number;
  }[];
  /** One for each caller that has no answer yet, those of semaphores and latches too. */
  readonly waits: readonly {
    /** The name that it is waiting for. Of a list, the one that is next. */
    readonly name: string;
    /** As for a hold, or `'semaphore'`, `'expirable-semaphore'`, `'latch'`, or `'ticket'` for a `renew`. */
    readonly kind: string;
    /** The call's `label`, if it has one. */
    readonly label: string | undefined;
    /** The time since the call began. */
    readonly waitedFor: number;
  }[];
}
