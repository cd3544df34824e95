import { checkName, resolveOptions } from '../config/call-options.js';
import { ignoreAbort, rejectOnAbort } from '../core/base/abort.js';
import { runDetached } from '../core/base/context.js';
import { messageOf, quote } from '../core/base/text.js';
import { Busy } from '../core/contract/busy.js';
import { closedError, ConfigError, isOutage, LockConflictError } from '../core/contract/errors.js';
import { channels, eventKindOf, type LockEvents, publish, tracing } from '../core/contract/events.js';
import { currentScope, holdsOn, type Scope } from '../core/reentry/scope.js';
import type { Coordinator } from '../core/session/coordinator.js';
import { yieldIfImmediate } from '../core/waiting/waiter.js';
import { Caller, type Copy } from './caller.js';
import { Flight, LOAD } from './flight.js';
import { DIRECT_LINK, MemoryFlight } from './memory-flight.js';
import type { Loader, SingleFlightOptions } from './options.js';
import { SharedReads } from './shared-reads.js';
import type { FlightSource, FlightStore, Reading, StoredResult } from './source.js';

/** One client's single flights. A call reads first, and joins its name's `Flight` only on a miss. */
export class SingleFlights {
  private readonly reads: SharedReads;
  private readonly flights = { 'with-redis': new Map<string, Flight>(), 'without-redis': new Map<string, Flight>() };

  constructor(
    private readonly coordinator: Coordinator,
    private readonly store: FlightStore,
  ) {
    this.reads = new SharedReads(store);
  }

  /** `options` have been checked. Throws, and does not reject, for a bad name or loader. */
  get(name: string, loader: Loader<unknown>, options: SingleFlightOptions): Promise<unknown> {
    checkName(name);
    if (typeof loader !== 'function')
      throw new ConfigError('The function that loads comes before the options.', { lockName: name });
    const serving = this.serve(this.newCaller(name, loader, options, currentScope()));
    return options.signal ? untilAborted(serving, options.signal) : serving;
  }

  async forget(name: string): Promise<void> {
    const source = this.store.flight(checkName(name));
    if (this.coordinator.closed) throw closedError(name);
    await source.forget();
  }

  private newCaller(name: string, loader: Loader<unknown>, given: SingleFlightOptions, scope?: Scope): Caller {
    const options = resolveOptions(given, this.coordinator.settings.waitTime, name);
    const since = this.coordinator.clock.now();
    const request = { options, since, deadline: since + options.waitTime, scope, manual: false };
    tracing.traces?.note(request);
    return new Caller(name, loader, given, request);
  }

  private async serve(caller: Caller): Promise<unknown> {
    let outcome: Copy | Busy;
    try {
      this.assertMayAsk(caller);
      caller.hasSeenOutage = caller.canDoWithoutRedis && this.store.flight(caller.name).isKnownDown;
      try {
        const hit =
          !caller.hasSeenOutage && this.useReading(caller, await this.reads.read(caller.name, caller.expectsFresh));
        if (hit) return hit.value;
      } catch (error) {
        const hasTime = this.coordinator.clock.now() < caller.request.deadline;
        if (!isOutage(error) || !(hasTime || caller.canDoWithoutRedis)) throw error;
        caller.hasSeenOutage = true;
      }
      outcome = await this.afterMiss(caller);
    } catch (error) {
      if (!caller.hasLoaded) publish('failed', { ...this.describeWait(caller), error });
      if (isOutage(error)) await yieldIfImmediate(caller.request, this.coordinator.clock);
      throw error;
    }
    if (outcome instanceof Busy) {
      publish('busy', this.describeWait(caller));
      await yieldIfImmediate(caller.request, this.coordinator.clock);
      throw outcome.toError();
    }
    if (!caller.hasLoaded) this.publishServed(caller, 'load');
    return outcome.value;
  }

  private assertMayAsk({ name, request }: Caller): void {
    const { coordinator } = this;
    request.options.signal?.throwIfAborted();
    if (coordinator.closed) throw closedError(name);
    if (!request.scope || holdsOn(request.scope, { coordinator, name, ...LOAD }).next().done) return;
    throw new LockConflictError(
      `The load of ${quote(name)} asked for ${quote(name)}, and would wait for itself. Give the inner call another name.`,
      { lockName: name },
    );
  }

  /** Gives the caller's copy on a hit. */
  private useReading(caller: Caller, { time, result }: Reading): Copy | undefined {
    caller.request.options.signal?.throwIfAborted();
    if (time !== undefined) caller.noteMiss(time);
    const copy = result && caller.copyOf(result);
    if (!copy) return undefined;
    if (result.state === 'due') this.refresh(caller, result);
    this.publishServed(caller, 'store');
    return copy;
  }

  private async afterMiss(caller: Caller): Promise<Copy | Busy> {
    const { name, canDoWithoutRedis, hasSeenOutage } = caller;
    const source = this.store.flight(name);
    if (canDoWithoutRedis && hasSeenOutage) source.noteOutage();
    if (!canDoWithoutRedis || !hasSeenOutage || this.flights['with-redis'].get(name)?.isLoading) {
      try {
        const outcome = await this.flightOf('with-redis', name, () => source).join(caller);
        if (outcome) return outcome;
        source.noteOutage();
      } catch (error) {
        // A load's own error is passed on, even if it is about Redis.
        if (!canDoWithoutRedis || !isOutage(error) || error.lockName !== name || caller.hasLoaded) throw error;
      }
    }
    const { clock, log } = this.coordinator;
    const inMemory = () => {
      log.warn(`Redis is out of reach, so ${quote(name)} is loaded without it, and its result is not stored.`);
      const keepsResults = false;
      return new MemoryFlight(name, clock, keepsResults).through(DIRECT_LINK);
    };
    // Memory has no outages, so the caller is never turned away.
    return (await this.flightOf('without-redis', name, inMemory).join(caller)) as Copy | Busy;
  }

  private refresh({ name, loader, options }: Caller, stale: StoredResult): void {
    const flight = this.flightOf('with-redis', name, () => this.store.flight(name));
    const caller = this.newCaller(name, loader, { ...options, waitTime: 0, signal: undefined });
    runDetached(() => flight.refresh(caller, stale)).catch((error: unknown) => {
      const problem = quote(messageOf(error));
      this.coordinator.log.warn(`Could not refresh ${quote(name)}, so its stale result is still served: ${problem}`);
    });
  }

  private flightOf(variant: keyof typeof this.flights, name: string, sourceOf: () => FlightSource): Flight {
    const flights = this.flights[variant];
    let flight = flights.get(name);
    if (!flight) {
      flight = new Flight(this.coordinator, name, sourceOf(), variant, () => flights.delete(name));
      flights.set(name, flight);
    }
    return flight;
  }

  private publishServed(caller: Caller, from: LockEvents['served']['from']): void {
    if (channels.served.hasSubscribers) publish('served', { ...this.describeWait(caller), from });
  }

  private describeWait({ name, request }: Caller) {
    const { connection, clock } = this.coordinator;
    const { label } = request.options;
    return { name, ...eventKindOf(LOAD), connection, label, waitTime: clock.now() - request.since };
  }
}

/** The work goes on after an abort, since other callers may be sharing it. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const watcher = { reject };
    rejectOnAbort(signal, watcher);
    void work.then(resolve, reject).then(() => ignoreAbort(signal, watcher));
  });
}
