import { AsyncResource } from 'node:async_hooks';
import { from, isObservable, Observable, type ObservableInput, type Subscriber } from 'rxjs';

type Run = (
  body: () => Promise<void>,
  signal: AbortSignal,
  busy: (result: unknown) => Promise<void>,
) => Promise<unknown>;

/** Holds the lock for each subscription, and completes or fails only once it is released. */
export function lockedObservable(method: () => unknown, run: Run): Observable<unknown> {
  return new Observable((subscriber) => {
    const unsubscribed = new AbortController();
    // The subscriber's code is not part of the body, and must not re-enter its lock.
    const next = AsyncResource.bind((item: unknown) => subscriber.next(item));
    const body = async () => {
      if (!subscriber.closed) await relay(from(method() as ObservableInput<unknown>), subscriber, next);
    };
    const busy = async (result: unknown) => {
      if (isObservable(result)) await relay(result, subscriber, next);
      else if (result !== undefined) next(await Promise.resolve(result));
    };
    run(body, unsubscribed.signal, busy).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
    return () => unsubscribed.abort();
  });
}

function relay(
  source: Observable<unknown>,
  subscriber: Subscriber<unknown>,
  next: (item: unknown) => void,
): Promise<void> {
  return new Promise((complete, error) => {
    subscriber.add(source.subscribe({ next, error, complete }));
    subscriber.add(() => complete());
  });
}
