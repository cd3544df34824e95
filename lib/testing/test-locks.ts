import { Engine } from '../client/engine.js';
import { RedissonClient } from '../client/redisson-client.js';
import { checkName } from '../config/call-options.js';
import type { RedissonOptions } from '../config/options.js';
import { settingsOf } from '../config/settings.js';
import { quote } from '../core/base/text.js';
import { ConfigError, LockNotHeldError } from '../core/contract/errors.js';
import { channels, type LockEvents } from '../core/contract/events.js';
import { nextSerial } from '../core/contract/holder-id.js';
import type { Handle } from '../core/reentry/handle.js';
import type { Coordinator } from '../core/session/coordinator.js';
import { standInForApps } from '../nest/client-lookup.js';
import { LockService } from '../nest/lock.service.js';
import { MemoryServer } from './memory-server.js';
import { MemoryStore } from './memory-store.js';

/** As for `RedissonModule`, but `shutdownTimeout` defaults to 0, so that a lock left held cannot stall tear-down. */
export type TestLocksOptions = Pick<
  RedissonOptions,
  'waitTime' | 'lockWatchdogTimeout' | 'maxHoldTime' | 'maxWaiters' | 'shutdownTimeout' | 'outageTimeout' | 'counterTtl'
> & {
  /** The connection that these locks stand in for. Without it, the unnamed one. */
  name?: string;
  /** Makes these locks a second client of the same in-memory Redis, as another instance of the app would be. */
  sharedWith?: TestLocks;
};

/** One grant, as `TestLocks.taken` records it. */
export interface TakenLock {
  /** The lock's name. A list of names gives one entry for each. */
  readonly name: string;
  /** The kind that was asked for, or `'permit'` for `withPermit`. */
  readonly kind: LockEvents['acquired']['kind'];
}

const records = new WeakMap<Coordinator, TakenLock[]>();

channels.acquired.subscribe(({ handle }) => {
  for (const { parent, ref } of (handle as Handle).holds) {
    if (!parent && !ref.namespace) records.get(ref.coordinator)?.push({ name: ref.name, kind: ref.kind });
  }
});

/**
 * In-memory locks under the real core, and a test's controls over them. Get it from `useTestLocks()`, or from a
 * testing module that imports `RedissonTestingModule`.
 */
export class TestLocks {
  /** A client on these locks, to pass to a constructor. */
  readonly client: RedissonClient;
  /** A service on these locks, to pass to a constructor. */
  readonly service: LockService;
  /** Each lock and `withPermit` permit that was granted, in order. Re-entries and loads are left out. */
  readonly taken: readonly TakenLock[];
  readonly #server: MemoryServer;
  /** Of every client of that server. */
  readonly #coordinators: Coordinator[];

  /** @internal */
  constructor({ name, sharedWith, ...options }: TestLocksOptions = {}) {
    const settings = settingsOf({ shutdownTimeout: 0, ...options });
    if (sharedWith !== undefined && !(sharedWith instanceof TestLocks))
      throw new ConfigError("sharedWith takes another app's TestLocks, as in { sharedWith: app.get(TestLocks) }.");
    this.#server = sharedWith ? sharedWith.#server : new MemoryServer();
    this.#coordinators = sharedWith ? sharedWith.#coordinators : [];
    // Locks that share nothing stand for independent servers, as a red lock needs.
    const keyspace = this.#coordinators.at(0)?.keyspace ?? `memory ${nextSerial()}`;
    const engine = new Engine(new MemoryStore(this.#server, settings), { ...settings, connection: name }, keyspace);
    this.#coordinators.push(engine.coordinator);
    this.client = new RedissonClient(engine);
    this.service = new LockService(this.client);
    records.set(engine.coordinator, (this.taken = []));
  }

  /**
   * Makes `name` busy, as if another process held it, until the function that this returns is called.
   *
   * @example
   * const release = locks.holdElsewhere('report');
   * expect(await locks.service.tryLock('report')).toBeNull();
   * release();
   */
  holdElsewhere(name: string): () => void {
    const entry = this.#server.entry(checkName(name));
    const outsider = Symbol();
    entry.outsiders.add(outsider);
    return () => {
      if (entry.outsiders.delete(outsider)) entry.channel.announce();
    };
  }

  /**
   * Makes Redis unreachable until the function that this returns is called. As in a real outage, a call waits for
   * up to its `waitTime` or `outageTimeout` and then rejects, and a hold is lost when its lease runs out.
   *
   * @example
   * const locks = useTestLocks({ outageTimeout: 0 });
   * const recover = locks.simulateOutage();
   * await expect(job.run()).rejects.toThrow(RedisUnavailableError);
   * recover();
   */
  simulateOutage(): () => void {
    this.#server.beginOutage();
    return once(() => this.#server.endOutage());
  }

  /**
   * Makes the holders of `name` lose it now, as if its key had vanished. A detached lock's ticket is then spent.
   *
   * @example
   * const work = locks.service.withLock('report', () => locks.lose('report'));
   * await expect(work).rejects.toThrow(LockLostError);
   * @throws `LockNotHeldError` if nothing holds `name` yet.
   */
  lose(name: string): void {
    const entry = this.#server.entry(checkName(name));
    const leases = this.#coordinators.flatMap((coordinator) => coordinator.leasesOn(name));
    if (leases.length === 0 && !entry.isHeld())
      throw new LockNotHeldError(`Cannot lose ${quote(name)}: nothing holds it yet.`, { lockName: name });
    entry.forgetHolders();
    entry.channel.announce();
    for (const lease of leases) void lease.verify();
  }

  /** Shuts the client down. Waiters and later calls reject with a `ClientClosedError`. */
  close(): Promise<void> {
    return this.client.shutdown();
  }
}

function once(action: () => void): () => void {
  let isDone = false;
  return () => {
    if (!isDone) action();
    isDone = true;
  };
}

/**
 * Has `@WithLock` and `@WithPermit` on objects made with `new` use fresh in-memory locks, until the next call or
 * `close()`.
 *
 * @example
 * const locks = useTestLocks();
 * await new ReportJob().run();
 * expect(locks.taken).toEqual([{ name: 'report', kind: 'plain' }]);
 */
export function useTestLocks(options?: TestLocksOptions): TestLocks {
  const locks = new TestLocks(options);
  standInForApps(locks.client, options?.name);
  return locks;
}
