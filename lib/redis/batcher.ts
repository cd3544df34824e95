import { setImmediate } from 'node:timers';
import { runBlank } from '../core/base/blank-context.js';
import { Alarm, now } from '../core/base/clock.js';
import { closedError } from '../core/contract/errors.js';
import type { Backoffs } from './backoff.js';
import { type Batch, encode, scriptOf } from './batch.js';
import type { Call } from './call.js';
import { ClusterTopology } from './cluster.js';
import { within } from './connection.js';
import { Failure } from './failures.js';
import { Lane, type Outcomes } from './lane.js';
import type { Route, Routes } from './routes.js';
import { FAILED, type Publishing, type Reply, TOO_LARGE } from './script.js';
import type { Topology } from './topology.js';

/** Long enough for a cluster's slot map to be reloaded. */
const SECOND_TRY_DELAY = 50;

export interface BatcherSettings {
  readonly address: string;
  readonly publishing: Publishing;
  readonly responseTimeout: number;
  readonly outageTimeout: number;
}

/** Hands each call to its master's lane, and again after failures that may pass. */
export class Batcher implements Outcomes {
  private readonly lanes = new Map<string, Map<Route, Lane>>();
  /** Calls that wait to be sent again, each with a way to stop waiting. */
  private readonly parked = new Map<Call, () => void>();
  /** Why the slot map could not be loaded, and until when that answer stands. */
  private failedLookup: { failure: Failure; until: number } | undefined;
  private lookup: Promise<void> | undefined;
  private closed = false;

  constructor(
    private readonly topology: Topology,
    private readonly backoffs: Backoffs,
    private readonly routes: Routes,
    private readonly settings: BatcherSettings,
  ) {}

  submit(call: Call): void {
    if (this.closed) return call.reject(closedError(call.lockName));
    const master = this.topology.masterOf(call.slot);
    if (master === undefined) return void runBlank(() => this.submitAfterLookup(call));
    this.laneOf(this.routes.of(call.operation), master).submit(call);
  }

  close(): void {
    this.closed = true;
    const queued = [...this.lanes.values()].flatMap((lanes) => [...lanes.values()].flatMap((lane) => lane.drain()));
    for (const call of [...queued, ...this.parked.keys()]) {
      this.parked.get(call)?.();
      call.reject(closedError(call.lockName));
    }
  }

  answered(batch: Batch, master: string | undefined, replies: readonly Reply[]): void {
    const backoff = this.backoffs.of(master);
    for (let i = 0; i < batch.length; i++) {
      const reply = replies[i];
      if (Array.isArray(reply) && reply[0] === FAILED) {
        const failure = Failure.ofReply(String(reply[1]), 'raised');
        this.reroute(master, failure);
        this.retryOrReject(batch[i], failure);
      } else if (Array.isArray(reply) && reply[0] === TOO_LARGE) {
        batch[i].expectResultOf(reply[1] as number);
        this.submit(batch[i]);
      } else {
        batch[i].resolve(reply);
        backoff.answered(batch[i], reply);
      }
    }
  }

  failed(batch: Batch, master: string, failure: Failure): void {
    const { kind, message } = failure;
    const [first] = batch;
    // Operations catch their own errors, so an error for the whole script call may be about its keys.
    const isRefused = kind === 'crossslot' || kind === 'unknown' || (kind === 'refused' && !failure.isAboutCredentials);
    const mayPassAlone = batch.length > 1 && (isRefused || kind === 'migrating' || message.startsWith('TRYAGAIN'));
    if (mayPassAlone && isRefused && !message.startsWith('NOPERM')) first.connection?.capabilities.suspectShards();

    if (failure.isAboutCredentials && batch.every(({ failures }) => failures === 0)) {
      // The connection's token may have expired, and a new connection asks for a fresh one.
      first.connection?.end(new Failure('dropped', message));
      for (const call of batch) {
        call.noteFailure();
        this.submit(call);
      }
    } else if (kind === 'noscript' || mayPassAlone) {
      for (const call of batch) {
        call.alone ||= mayPassAlone;
        call.inDoubt ||= failure.mayHaveRun;
        this.submit(call);
      }
    } else if (kind === 'migrating' && this.topology instanceof ClusterTopology && !first.confirmation) {
      this.topology.follow(encode(batch, scriptOf(batch).source, this.settings.publishing, 'all')).then(
        (reply) => this.answered(batch, undefined, [reply as Reply]),
        (error: Failure) => this.retryOrReject(first, error),
      );
    } else {
      this.reroute(master, failure);
      for (const call of batch) this.retryOrReject(call, failure);
    }
  }

  unsent(calls: readonly Call[], master: string, failure: Failure): void {
    // The pool looks for a new master whenever a connection fails, but this one is still being opened.
    if (failure.kind === 'slow') this.reroute(master, failure);
    for (const call of calls) this.retryOrReject(call, failure);
  }

  private laneOf(route: Route, master: string): Lane {
    let lanes = this.lanes.get(master);
    if (!lanes) this.lanes.set(master, (lanes = new Map<Route, Lane>()));
    let lane = lanes.get(route);
    if (!lane) lanes.set(route, (lane = new Lane(route.pool, master, this.settings.publishing, this, route.checks)));
    return lane;
  }

  private async submitAfterLookup(call: Call): Promise<void> {
    if (this.failedLookup && now() < this.failedLookup.until)
      return this.retryOrReject(call, this.failedLookup.failure);
    try {
      await (this.lookup ??= this.lookUp().finally(() => (this.lookup = undefined)));
      if (this.topology.masterOf(call.slot) !== undefined) return this.submit(call);
      throw new Failure('transient', `CLUSTERDOWN no master serves slot ${call.slot}`);
    } catch (error) {
      const failure = Failure.of(error, 'unreachable');
      this.failedLookup = { failure, until: this.backoffs.of(undefined).failed() };
      this.retryOrReject(call, failure);
    }
  }

  private async lookUp(): Promise<void> {
    // It is timed and takes many passes of the event loop, so it must not begin halfway through one that may be long.
    await new Promise((resolve) => setImmediate(resolve));
    await within(this.settings.responseTimeout, this.topology.refresh());
  }

  private reroute(master: string | undefined, failure: Failure): void {
    if (failure.isFinal) return;
    this.topology.refresh().catch(() => undefined);
    // On a cluster the server is still the master of other slots, and the new map leads away from it.
    if (failure.kind !== 'misrouted' || master === undefined || this.topology.isCluster) return;
    // Left to the event loop's next pass, so that answers which have already arrived are read first.
    const stale = this.routes.pools.map((pool) => pool.current(master));
    const endAll = () => stale.forEach((connection) => connection?.end(new Failure('dropped', failure.message)));
    runBlank(() => setImmediate(endAll));
  }

  private retryOrReject(call: Call, failure: Failure): void {
    const { kind } = failure;
    call.noteFailure();
    call.inDoubt ||= failure.mayHaveRun;
    if (this.closed) call.reject(closedError(call.lockName));
    else if (!this.deservesRetry(call, failure)) this.reject(call, failure);
    else if (call.failures === 1 && kind === 'dropped') this.submit(call);
    else this.park(call, failure);
  }

  private deservesRetry(call: Call, failure: Failure): boolean {
    const { kind } = failure;
    if (failure.isFinal) return false;
    if ((call.persistence === 'brief' || call.persistence === 'none') && (kind === 'silent' || kind === 'slow'))
      return false;
    // Riding out an outage is the wait loop's job, within the caller's waitTime.
    if (hasOneRetry(call)) return call.failures === 1 && kind !== 'unreachable';
    return now() < this.deadlineOf(call);
  }

  private deadlineOf({ persistence, firstFailureAt }: Call): number {
    if (persistence === 'lasting') return Infinity;
    return firstFailureAt + (persistence === 'outage' ? this.settings.outageTimeout : this.settings.responseTimeout);
  }

  /** A grant has its one second try shortly. Any other call waits for its master to recover. */
  private park(call: Call, failure: Failure): void {
    const isBrief = hasOneRetry(call);
    const unpark = () => {
      alarm.cancel();
      stopWaiting?.();
      this.parked.delete(call);
    };
    const resend = () => {
      unpark();
      this.submit(call);
    };
    const giveUp = () => {
      // It can have been made lasting since it was parked.
      if (call.persistence === 'lasting') return;
      unpark();
      this.reject(call, failure);
    };
    const alarm = new Alarm(isBrief ? resend : giveUp);
    const stopWaiting = isBrief
      ? undefined
      : this.backoffs.whenReachable({ kind: call.operation, slot: call.slot, retry: resend });
    alarm.ringBy(isBrief ? now() + SECOND_TRY_DELAY : this.deadlineOf(call));
    this.parked.set(call, unpark);
  }

  private reject(call: Call, failure: Failure): void {
    call.reject(failure.toError(this.settings.address, call.lockName));
  }
}

const hasOneRetry = ({ operation, persistence }: Call): boolean => operation.grants === true || persistence === 'none';
