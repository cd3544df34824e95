import type { Observable } from 'rxjs';

export type AnyFunction = (...args: never[]) => unknown;

/** `'skip'` gives `undefined`; a function of the method's arguments and `this` gives the result. */
export type OnBusy = 'throw' | 'skip' | AnyFunction;

/** A value, or a function of the method's arguments and `this` that gives one for each call. */
export type PerCall<Value> = Value | ((...args: never[]) => Value);

type AsyncMethod = (...args: never[]) => PromiseLike<unknown> | Observable<unknown>;

type Callback<Self, Method extends AsyncMethod, Result> = (this: Self, ...args: Parameters<Method>) => Result;

type ResultWhenBusy<Returned> =
  Returned extends Observable<infer Item> ? Item | Returned : Returned | Awaited<Returned>;

/** TypeScript cannot infer a callback's parameters from the method, so one with no type is `never`. */
type UntypedParameters<Args extends unknown[]> = {
  [I in keyof Args]: [Args[I]] extends [never] ? true : never;
}[number];

/** What the compiler shows for a function that does not fit. */
type Mismatch<Option extends string, Given, Message extends string> = Given extends AnyFunction
  ? true extends UntypedParameters<Parameters<Given>>
    ? Record<`the parameters of the ${Option} function need types`, never>
    : Record<Message, never>
  : Record<Message, never>;

type ArgumentCheck<Option extends string, Given, Self, Method extends AsyncMethod> = Given extends AnyFunction
  ? Given extends Callback<Self, Method, unknown>
    ? unknown
    : Mismatch<Option, Given, `the ${Option} function must accept the arguments of the method`>
  : unknown;

type BusyCheck<Busy, Self, Method extends AsyncMethod> = [Busy] extends ['skip']
  ? undefined extends ResultWhenBusy<ReturnType<Method>>
    ? unknown
    : ReturnType<Method> extends Observable<unknown>
      ? unknown
      : { "onBusy: 'skip' needs a method whose result can be undefined": never }
  : [Busy] extends ['throw' | Callback<Self, Method, ResultWhenBusy<ReturnType<Method>>>]
    ? unknown
    : Mismatch<'onBusy', Busy, 'onBusy must accept the arguments of the method and give its result'>;

/** Fits a method that returns a promise or an Observable, and that the functions among the options fit. */
export type LockDecorator<
  Name,
  Busy,
  Signal = undefined,
  WaitTime = undefined,
  Permits = undefined,
  Weight = undefined,
> = <Self extends object, Method extends AsyncMethod>(
  target: Self,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method> &
    ArgumentCheck<'name', Name, Self, Method> &
    ArgumentCheck<'signal', Signal, Self, Method> &
    ArgumentCheck<'waitTime', WaitTime, Self, Method> &
    ArgumentCheck<'permits', Permits, Self, Method> &
    ArgumentCheck<'weight', Weight, Self, Method> &
    BusyCheck<Busy, Self, Method>,
) => void;

type FixedNameCheck<Name, Method extends AnyFunction> = Name extends AnyFunction
  ? unknown
  : Parameters<Method> extends []
    ? unknown
    : { 'a method with parameters needs a name function': never };

type TtlCheck<Ttl, Method extends AnyFunction> = Ttl extends AnyFunction
  ? Ttl extends (result: Awaited<ReturnType<Method>>) => number
    ? unknown
    : Mismatch<'ttl', Ttl, 'the ttl function must accept the result of the method'>
  : unknown;

/** Fits a method that returns a promise, and that the name and the functions among the options fit. */
export type FlightDecorator<Name, Signal, WaitTime, Ttl = number> = <
  Self extends object,
  Method extends (...args: never[]) => PromiseLike<unknown>,
>(
  target: Self,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method> &
    FixedNameCheck<Name, Method> &
    TtlCheck<Ttl, Method> &
    ArgumentCheck<'name', Name, Self, Method> &
    ArgumentCheck<'signal', Signal, Self, Method> &
    ArgumentCheck<'waitTime', WaitTime, Self, Method>,
) => void;
