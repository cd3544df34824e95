import { isAsyncFunction } from 'node:util/types';
import { isObservable } from 'rxjs';
import type { GuardedCall } from '../client/guarded-call.js';
import { ConfigError } from '../core/contract/errors.js';
import { runCancellable } from './cancelled-wait.js';
import { type DecoratorOptions, namesPerCall, optionsPerCall } from './decorator-options.js';
import { lockedObservable } from './locked-observable.js';
import { type DecoratedMethod, type Method, valueFor, wrapMethod } from './wrap-method.js';

/** The decorator behind `@WithLock` and `@WithPermit`. */
export function guardMethod(decorator: string, names: unknown, given: DecoratorOptions) {
  const { connection, observable, onBusy = 'throw', ...lockOptions } = given;

  return wrapMethod(decorator, connection, (decorated): Method => {
    const { method, label, clientOf } = decorated;
    const optionsFor = optionsPerCall({ ...lockOptions, label: lockOptions.label ?? label }, label);
    const namesFor = namesPerCall(names, label);
    const callOf = (self: unknown, args: unknown[]): GuardedCall => ({
      names: namesFor(self, args) as GuardedCall['names'],
      options: optionsFor(self, args),
      onBusy: onBusy === 'throw' ? undefined : () => (onBusy === 'skip' ? undefined : valueFor(onBusy, self, args)),
    });

    if (returnsObservable(decorated, observable)) {
      return function (...args) {
        const prepare = () => ({ client: clientOf(this), call: callOf(this, args) });
        return lockedObservable(prepare, () => method.apply(this, args));
      };
    }

    return async function (...args) {
      const body = async () => {
        const result = await method.apply(this, args);
        if (!isObservable(result)) return result;
        throw new ConfigError(
          `${label} gave an Observable, whose work would run after the lock is released. Make the method non-async, and annotate it ": Observable<T>" or pass observable: true to ${decorator}.`,
        );
      };
      const client = clientOf(this);
      const call = callOf(this, args);
      return await runCancellable(call.options.signal, body, (watched) => client.guard(call, watched));
    };
  });
}

function returnsObservable({ method, label, target, key }: DecoratedMethod, declared: boolean | undefined): boolean {
  const type = Reflect.getMetadata('design:returntype', target, key) as { prototype?: object } | undefined;
  // Its caller would await the Observable, and the method would never run.
  if (declared && (type ? type === Promise : isAsyncFunction(method)))
    throw new ConfigError(`${label} returns a promise. Remove observable: true, or return the Observable itself.`);
  return declared ?? (type?.prototype !== undefined && 'subscribe' in type.prototype && 'lift' in type.prototype);
}
