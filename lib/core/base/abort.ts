interface Abortable {
  reject(reason: unknown): void;
}

// An EventTarget gets slow with many listeners, and warns at eleven. So all who watch a signal share one listener.
const watchers = new WeakMap<AbortSignal, Set<Abortable>>();

function rejectAll(this: AbortSignal): void {
  // Newest first, so that no queue advances to a waiter that is about to leave it.
  for (const watcher of [...(watchers.get(this) ?? [])].reverse()) watcher.reject(this.reason);
}

export function rejectOnAbort(signal: AbortSignal, watcher: Abortable): void {
  const others = watchers.get(signal);
  if (others) {
    others.add(watcher);
  } else {
    watchers.set(signal, new Set([watcher]));
    signal.addEventListener('abort', rejectAll);
  }
}

export function ignoreAbort(signal: AbortSignal, watcher: Abortable): void {
  const remaining = watchers.get(signal);
  remaining?.delete(watcher);
  if (remaining?.size !== 0) return;
  watchers.delete(signal);
  signal.removeEventListener('abort', rejectAll);
}

/** The same for a plain listener, which an earlier abort does not call. Returns a way to stop listening. */
export function onAbort(signal: AbortSignal, listener: (reason: unknown) => void): () => void {
  const watcher = { reject: listener };
  rejectOnAbort(signal, watcher);
  return () => ignoreAbort(signal, watcher);
}
