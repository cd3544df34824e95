import { checkName } from '../config/call-options.js';
import { check } from '../config/check.js';
import { ConfigError } from '../core/contract/errors.js';
import type { FlightOptions, SingleFlightOptions } from '../flight/options.js';
import { noteIfCancelled } from './cancelled-wait.js';
import { FLIGHT_DECORATOR, namesPerCall, optionsPerCall } from './decorator-options.js';
import type { FlightDecorator, PerCall } from './decorator-types.js';
import { type DecoratedMethod, valueFor, wrapMethod } from './wrap-method.js';

// Where Nest keeps a route's verb and parameters. Its main entry point exports none of these.
const METHOD_METADATA = 'method';
const ROUTE_ARGS_METADATA = '__routeArguments__';
const RESPONSE_PASSTHROUGH_METADATA = '__responsePassthrough__';
const RESPONSE_PARAMETER = '1:';

/** The options of `@SingleFlight`. */
export interface SingleFlightDecoratorOptions<
  Signal = PerCall<AbortSignal | undefined>,
  WaitTime = PerCall<number | undefined>,
> extends Omit<SingleFlightOptions, 'signal' | 'waitTime'> {
  /** Cancels the wait, not the load. A signal, or a function of the method's arguments and `this` that gives one. */
  signal?: Signal;
  /** How long to wait, in milliseconds, or a function of the method's arguments and `this` that gives that. */
  waitTime?: WaitTime;
  /** The `name` of the module to go through. Without it, the unnamed module. */
  connection?: string;
}

interface OptionsWithTtl<Signal, WaitTime, Ttl> extends Omit<SingleFlightDecoratorOptions<Signal, WaitTime>, 'ttl'> {
  /** How long the result is served, or a function of the result that gives that. With 0, only waiting callers get it. */
  ttl: Ttl;
}

/**
 * Runs the method once in all processes together, and gives its result to every caller for `ttl`. A method with
 * parameters needs a function for `name`, which gets the method's arguments and `this`.
 *
 * @example
 * class Shop {@SingleFlight((id: number) => `product-${id}`, { ttl: 60_000 }) async product(id: number) {}}
 *
 * @throws `ConfigError` where the class is defined, for a bad name or option. A call fails as `LockService.singleFlight` does.
 */
export function SingleFlight<
  Name extends PerCall<string>,
  Signal extends PerCall<AbortSignal | undefined> = PerCall<AbortSignal | undefined>,
  WaitTime extends PerCall<number | undefined> = PerCall<number | undefined>,
  Ttl extends FlightOptions<never>['ttl'] = number,
>(name: Name, options: OptionsWithTtl<Signal, WaitTime, Ttl>): FlightDecorator<Name, Signal, WaitTime, Ttl> {
  const fixedName = typeof name === 'function' ? undefined : checkName(name);
  const { connection, ...given } = check(FLIGHT_DECORATOR, options, 'Options', fixedName);

  return wrapMethod('@SingleFlight', connection, (decorated) => {
    const { method, label, clientOf } = decorated;
    if (fixedName !== undefined && hasParameters(decorated)) {
      throw new ConfigError(
        `${label} has parameters, so @SingleFlight needs a function for its name. With one name, every call would get the same result.`,
        { lockName: fixedName },
      );
    }
    const nameFor = namesPerCall(name, label);
    const optionsFor = optionsPerCall({ ...given, label: given.label ?? label }, label);
    let response: ResponseUse | undefined;

    return async function (...args) {
      const { flights, coordinator } = clientOf(this).engine;
      const checked = optionsFor(this, args) as unknown as FlightOptions<unknown>;
      const flightName = nameFor(this, args) as string;
      const share = (load: () => unknown) =>
        noteIfCancelled(
          flights.get(flightName, load, checked, () => valueFor(name, this, args)),
          checked.signal,
        );
      // Not before the first call, since a route's decorator may come after this one.
      if ((response ??= responseUseOf(decorated)) === 'none') return await share(() => method.apply(this, args));

      coordinator.log.warnOnce(
        `response ${label}`,
        `${label} has @SingleFlight and @Res(), but what it does to the response is not shared. Return the body, or put @SingleFlight on a method that it calls.`,
      );
      // In the background it would write to a response that has been sent.
      checked.refresh = 'inline';
      let hasResponded = false;
      const result = await share(async () => {
        const value = await method.apply(this, args);
        hasResponded = true;
        return value;
      });
      if (hasResponded || response === 'passthrough') return result;
      throw new ConfigError(
        `${label} answers through @Res(), so a request that gets a shared result would get no answer. Return the body instead.`,
        { lockName: flightName },
      );
    };
  });
}

/** `length` stops at the first parameter with a default. A wrapper's `...args` say nothing, but its metadata does. */
function hasParameters({ method, target, key }: DecoratedMethod): boolean {
  const types = Reflect.getOwnMetadata('design:paramtypes', target, key) as unknown[] | undefined;
  return method.length > 0 || (types ? types.length > 0 : /^[^(]*\(\s*[\w$[{]/.test(String(method)));
}

type ResponseUse = 'none' | 'passthrough' | 'own';

function responseUseOf({ target, key }: DecoratedMethod): ResponseUse {
  const read = (metadata: string) => Reflect.getMetadata(metadata, target.constructor, key) as object | undefined;
  // GraphQL keeps its @Context() under the same number, so only routes count.
  const isRoute = Reflect.hasMetadata(METHOD_METADATA, Reflect.get(target, key) as object);
  const parameters = Object.keys(read(ROUTE_ARGS_METADATA) ?? {});
  if (!isRoute || !parameters.some((parameter) => parameter.startsWith(RESPONSE_PARAMETER))) return 'none';
  return read(RESPONSE_PASSTHROUGH_METADATA) ? 'passthrough' : 'own';
}
