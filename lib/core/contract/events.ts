import { channel } from 'node:diagnostics_channel';
import { runBlank } from '../base/blank-context.js';
import { runDetached } from '../base/context.js';
import { shared } from '../base/shared.js';
import type { LockLostError } from './errors.js';
import type { HoldKind, Namespace } from './kinds.js';
import type { LockHandle } from './lock-handle.js';

interface LockEvent {
  /** For a list or multi lock, the names joined by commas. */
  readonly name: string;
  readonly kind: 'plain' | 'fair' | 'fenced' | 'read' | 'write' | 'red' | 'permit';
  /** Set for a single flight, whose `kind` is `'plain'`. */
  readonly singleFlight?: true;
  /** The module's `name`, if it has one. */
  readonly connection?: string;
  /** The call's `label`, if it has one. */
  readonly label?: string;
}

/**
 * Published on `node:diagnostics_channel`, each as `nestjs-redisson:<event>`. Times are in milliseconds. Every call
 * for a lock ends in one of `acquired`, `busy` and `failed`. Later releases may add events and fields.
 */
export interface LockEvents {
  /** A call got its lock, or re-entered it. */
  acquired: LockEvent & { readonly handle: LockHandle; readonly waitTime: number; readonly reentered: boolean };
  /** A wait ran out while somebody else had the lock. */
  busy: LockEvent & { readonly waitTime: number };
  /** A wait ended in any other way: cancelled, refused, or by an outage or a shutdown. */
  failed: LockEvent & { readonly waitTime: number; readonly error: unknown };
  /** A single-flight call got a result without loading: a stored one, or that of a load which it waited for. */
  served: LockEvent & { readonly waitTime: number; readonly from: 'store' | 'load' };
  /** A single flight's load or refresh threw, or gave a result that cannot be stored. */
  loadFailed: LockEvent & { readonly error: unknown };
  /** A hold ended, whether or not it had lasted. */
  released: LockEvent & {
    readonly handle: LockHandle;
    readonly holdTime: number;
    readonly reentered: boolean;
    /** Set if the hold did not last. */
    readonly error: LockLostError | undefined;
  };
  /** A lock ended while it was held. */
  lost: LockEvent & { readonly error: LockLostError };
  /** Calls wait for one another's locks, one of them in this process. Nothing is rejected. */
  deadlock: Pick<LockEvent, 'connection'> & {
    /** Each member holds `name` and waits for the next one's, and the last for the first's. */
    readonly cycle: readonly {
      readonly name: string;
      readonly label: string | undefined;
      readonly host: string;
      readonly pid: number;
    }[];
  };
  /** A renewal got no answer. It is tried again until the lease ends. */
  renewalFailed: LockEvent & { readonly error: unknown };
  /** This process won an election, and its body is about to be called. */
  elected: LockEvent & { readonly token: number };
  /** Its term ended. The body may still be running. */
  deposed: LockEvent & {
    readonly token: number;
    /** The lock was lost, the body threw, the election was stopped, or the body released the lock itself. */
    readonly reason: 'lost' | 'failed' | 'stopped' | 'released';
    /** The loss, or what the body threw. */
    readonly error: unknown;
  };
}

interface Channel<Event> {
  readonly hasSubscribers: boolean;
  publish(event: Event): void;
  subscribe(listener: (event: Event) => void): void;
  unsubscribe(listener: (event: Event) => void): void;
}

const open = <Type extends keyof LockEvents>(type: Type) =>
  channel(`nestjs-redisson:${type}`) as Channel<LockEvents[Type]>;

export const channels: { readonly [Type in keyof LockEvents]: Channel<LockEvents[Type]> } = {
  acquired: open('acquired'),
  busy: open('busy'),
  failed: open('failed'),
  served: open('served'),
  loadFailed: open('loadFailed'),
  released: open('released'),
  lost: open('lost'),
  deadlock: open('deadlock'),
  renewalFailed: open('renewalFailed'),
  elected: open('elected'),
  deposed: open('deposed'),
};

/**
 * The fields that every event about a lock has. A list passes its own `name`.
 * @internal
 */
export function describeLock(
  ref: { readonly name: string; readonly kind: HoldKind; readonly namespace?: Namespace },
  connection: string | undefined,
  label: string | undefined,
  name = ref.name,
): LockEvent {
  // Listeners may switch over the kinds, so a feature's hold shows as one of them, with a mark.
  return { name, kind: ref.kind, ...ref.namespace?.mark, connection, label };
}

/** The events that a call publishes about itself. The rest come from work that callers share. */
const OF_THE_CALLER = new Set<keyof LockEvents>(['acquired', 'busy', 'failed', 'served', 'released']);

/** Listeners run outside the caller's scope, or they could re-enter its locks. */
export function publish<Type extends keyof LockEvents>(type: Type, event: LockEvents[Type]): void {
  if (!channels[type].hasSubscribers) return;
  const run = OF_THE_CALLER.has(type) ? runDetached : runBlank;
  run(() => channels[type].publish(event));
}

interface Tracing {
  /** A channel cannot wrap a call, which a tracer must do to make its span the parent of the body's. */
  aroundBody?: <T>(handle: LockHandle, body: () => T) => T;
  /** `note` is called as a call begins, in its caller's context. */
  traces?: { note(request: object): void; idOf(request: object): string | undefined };
}

export const tracing = shared<Tracing>('tracing.1', () => ({}));
