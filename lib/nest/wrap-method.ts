import 'reflect-metadata';
import { isGeneratorFunction } from 'node:util/types';
import { LONGEST_LABEL } from '../config/call-options.js';
import { ConfigError } from '../core/contract/errors.js';
import { clientFinder, type ClientFinder } from './client-lookup.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** What a decorator knows about the method that it is on. */
export interface DecoratedMethod {
  readonly method: Method;
  /** `Class.method`. */
  readonly label: string;
  readonly clientOf: ClientFinder;
  /** The prototype, or the class for a static method. */
  readonly target: object;
  readonly key: string | symbol;
}

/** Makes a method decorator, which puts what `wrap` gives in the method's place. `decorator` is its name in errors. */
export function wrapMethod(
  decorator: string,
  connection: string | undefined,
  wrap: (decorated: DecoratedMethod) => Method,
) {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    if (typeof key === 'object')
      throw new ConfigError(`${decorator} needs experimentalDecorators on in tsconfig.json, as Nest does.`);
    const className = typeof target === 'function' ? target.name : target.constructor.name;
    if (key === undefined)
      throw new ConfigError(`${decorator} is on the class ${className}. Put it on each method that needs it.`);
    const label = `${className}.${String(key)}`.slice(0, LONGEST_LABEL);
    const method = descriptor?.value as Method | undefined;
    if (!descriptor || typeof method !== 'function')
      throw new ConfigError(`${label} must be a method to take ${decorator}, not a property, accessor or parameter.`);
    if (isGeneratorFunction(method)) {
      throw new ConfigError(
        `${label} is a generator, whose code would run after ${decorator} has released. Iterate it inside a locked method, or return an Observable.`,
      );
    }
    const clientOf = clientFinder(target, connection, label);
    descriptor.value = disguise(wrap({ method, label, clientOf, target, key }), method);
  };
}

/** An option's value for one call: a function is given the method's `this` and arguments. */
export function valueFor(option: unknown, self: unknown, args: unknown[]): unknown {
  return typeof option === 'function' ? option.apply(self, args) : option;
}

/** Nest reads routes, guards and schedules off the function, so the wrapper must carry them. */
export function disguise(wrapper: Method, method: Method): Method {
  Object.defineProperties(wrapper, { name: { value: method.name }, length: { value: method.length } });
  for (const key of Reflect.getMetadataKeys(method))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
  return Object.assign(wrapper, method);
}
