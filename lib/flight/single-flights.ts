import { checkName, resolveOptions } from '../config/call-options.js';
import { newRequest } from '../core/acquire.js';
import { onAbort } from '../core/base/abort.js';
import { quote } from '../core/base/text.js';
import { Busy } from '../core/contract/busy.js';
import {
  closedError,
  ConfigError,
  isOutage,
  LockConflictError,
  type RedisUnavailableError,
} from '../core/contract/errors.js';
import { channels, describeLock, publish } from '../core/contract/events.js';
import { holdsOn } from '../core/reentry/scope.js';
import type { Coordinator } from '../core/session/coordinator.js';
import { yieldIfImmediate } from '../core/waiting/waiter.js';
import { Caller, LOAD } from './caller.js';
import { Copies, type Copy } from './copies.js';
import { Flight } from './flight.js';
import { DIRECT_LINK, MemoryFlight } from './memory-flight.js';
import type { FlightOptions, Loader } from './options.js';
import { SharedReads } from './shared-reads.js';
import type { FlightSource, FlightStore, StoredResult } from './source.js';

/** One client's single flights. A call reads first, and goes to its name's `Flight` only if it finds nothing fresh. */
export class SingleFlights {
  private readonly reads: SharedReads;
  private readonly copies: Copies;
  private readonly withRedis = new Map<string, Flight>();
  private readonly withoutRedis = new Map<string, Flight>();

  constructor(
    private readonly coordinator: Coordinator,
    private readonly store: FlightStore,
  ) {
    this.reads = new SharedReads(store);
    this.copies = new Copies(coordinator.clock);
  }

  /** `given` have been checked. Throws, and does not reject, for a bad name or loader. */
  get(
    name: string,
    loader: Loader<unknown>,
    given: FlightOptions<unknown>,
    currentName?: () => unknown,
  ): Promise<unknown> {
    checkName(name);
    if (typeof loader !== 'function')
      throw new ConfigError('The function that loads comes before the options.', { lockName: name });
    const options = resolveOptions(given, this.coordinator.settings.waitTime, name);
    const request = newRequest(this.coordinator.clock, options, { manual: false });
    const serving = this.serve(new Caller(name, loader, given, request, currentName));
    return options.signal ? untilAborted(serving, options.signal) : serving;
  }

  async forget(name: string): Promise<void> {
    const source = this.store.flight(checkName(name));
    if (this.coordinator.closed) throw closedError(name);
    await source.forget();
  }

  private async serve(caller: Caller): Promise<unknown> {
    const { name, request } = caller;
    const { clock } = this.coordinator;
    let hit: Copy | undefined;
    let outcome: Copy | Busy;
    try {
      this.assertMayAsk(caller);
      if (caller.canDoWithoutRedis) caller.outage = this.store.flight(name).knownOutage;
      try {
        if (!caller.outage) {
          const result = await this.reads.read(name, caller.expectsFresh);
          const using = caller.accepts(result) ? this.use(result, caller) : undefined;
          // Most hits are spared a further promise.
          hit = using instanceof Promise ? await using : using;
        }
      } catch (error) {
        if (isOutage(error) && caller.canDoWithoutRedis) caller.outage = error;
        else if (!isOutage(error) || clock.now() >= request.deadline) throw error;
      }
      outcome = hit ?? (await this.afterMiss(caller));
      request.options.signal?.throwIfAborted();
    } catch (error) {
      if (!caller.hasLoaded) publish('failed', { ...this.describeWait(caller), error });
      if (isOutage(error)) await yieldIfImmediate(request, clock);
      throw error;
    }
    if (outcome instanceof Busy) {
      publish('busy', this.describeWait(caller));
      await yieldIfImmediate(request, clock);
      throw outcome.toError();
    }
    if (channels.served.hasSubscribers && !caller.hasLoaded)
      publish('served', { ...this.describeWait(caller), from: hit ? 'store' : 'load' });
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

  /** Gives the caller's copy, unless it cannot parse the result. */
  private use(result: StoredResult, caller: Caller): Copy | undefined | Promise<Copy | undefined> {
    const copy = this.copies.make(result, caller);
    if (result.state !== 'due') return copy;
    return Promise.resolve(copy).then(
      async (stale) => stale && ((await this.flightOf(caller).refresh(caller, result)) ?? stale),
    );
  }

  private async afterMiss(caller: Caller): Promise<Copy | Busy> {
    const { name } = caller;
    const source = this.store.flight(name);
    if (caller.outage) source.noteOutage?.(caller.outage);
    if (!caller.outage || this.withRedis.get(name)?.isLoading) {
      try {
        const outcome = await this.flightOf(caller).join(caller);
        if (outcome) return outcome;
      } catch (error) {
        // A load's own error is passed on, even if it is about Redis.
        if (!caller.canDoWithoutRedis || !isOutage(error) || error.lockName !== name || caller.hasLoaded) throw error;
        caller.outage = error;
      }
    }
    const outage = caller.outage as RedisUnavailableError;
    const { clock, log } = this.coordinator;
    source.noteOutage?.(outage);
    const inMemory = () => {
      log.warn(`Loading ${quote(name)} without Redis, so its result is not stored: ${outage.message}`);
      const keepsResults = false;
      return new MemoryFlight(name, clock, keepsResults).through(DIRECT_LINK);
    };
    caller.outage = undefined;
    caller.unusable = '';
    // Memory has no outages, so the caller is never sent on again.
    return (await this.flightOf(caller, this.withoutRedis, inMemory).join(caller)) as Copy | Busy;
  }

  private flightOf(
    { name }: Caller,
    flights = this.withRedis,
    sourceOf = (): FlightSource => this.store.flight(name),
  ): Flight {
    let flight = flights.get(name);
    if (!flight) {
      flight = new Flight(this.coordinator, name, sourceOf(), this.copies, () => flights.delete(name));
      flights.set(name, flight);
    }
    return flight;
  }

  private describeWait({ name, request }: Caller) {
    const { connection, clock } = this.coordinator;
    const waitTime = clock.now() - request.since;
    return { ...describeLock({ name, ...LOAD }, connection, request.options.label), waitTime };
  }
}

/** The work goes on after an abort, since other callers may be sharing it. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, reject);
    void work.then(resolve, reject).then(stopListening);
  });
}
