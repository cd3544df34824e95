import type { ClaimSource, LockSource } from '../core/contract/claim.js';
import type { LockKind } from '../core/contract/options.js';
import type { ParkedKind, Parking } from '../core/contract/parking.js';
import type {
  PermitTotal,
  Store,
  StoredExpirableSemaphore,
  StoredLatch,
  StoredSemaphore,
} from '../core/contract/store.js';
import type { FlightSource, FlightStore } from '../flight/source.js';
import type { InspectableStore, Inventory } from '../inspection/inventory.js';
import { fakeableClock } from './memory-clock.js';
import { MemoryConnection } from './memory-connection.js';
import { memoryInventory } from './memory-inventory.js';
import { memoryLockSource } from './memory-lock-source.js';
import { memoryParking } from './memory-parking.js';
import { MemoryPresence } from './memory-presence.js';
import { memoryExpirableSemaphore, memoryLatch, memoryPermitsClaim, memorySemaphore } from './memory-semaphores.js';
import type { MemoryServer } from './memory-server.js';

interface MemoryStoreSettings {
  readonly outageTimeout: number;
  readonly counterTtl: number | undefined;
}

/** One client's locks on a `MemoryServer`. */
export class MemoryStore implements Store, FlightStore, InspectableStore {
  readonly clock = fakeableClock;
  readonly presence: MemoryPresence;
  readonly inventory: Inventory;
  private readonly connection: MemoryConnection;
  private readonly counterTtl: number | undefined;

  constructor(
    private readonly server: MemoryServer,
    { outageTimeout, counterTtl }: MemoryStoreSettings,
  ) {
    this.connection = new MemoryConnection(server, outageTimeout);
    this.presence = new MemoryPresence(server, this.connection);
    this.inventory = memoryInventory(server, this.connection, this.presence);
    this.counterTtl = counterTtl;
  }

  lock(kind: LockKind, name: string): LockSource {
    return memoryLockSource(this.connection, this.server.entry(name), kind);
  }

  permit(name: string, latestTotal: () => PermitTotal, weight: number): ClaimSource {
    const entry = this.server.entry(name);
    const prepare = () => {
      const total = latestTotal();
      if (!total.isStored || entry.counter.value === undefined) entry.permits.setTotal(total.permits);
      total.isStored = true;
      if (this.counterTtl !== undefined) entry.permits.setIdleTtl(this.counterTtl);
    };
    return { newClaim: () => memoryPermitsClaim(this.connection, entry, weight, prepare) };
  }

  parking(kind: ParkedKind, name: string, parkedId: string): Parking {
    return memoryParking(this.connection, this.server.entry(name), kind, parkedId);
  }

  semaphore(name: string): StoredSemaphore {
    return memorySemaphore(this.connection, this.server.entry(name));
  }

  expirableSemaphore(name: string): StoredExpirableSemaphore {
    return memoryExpirableSemaphore(this.connection, this.server.entry(name));
  }

  latch(name: string): StoredLatch {
    return memoryLatch(this.connection, this.server.entry(name));
  }

  flight(name: string): FlightSource {
    return this.server.entry(name).flight.through(this.connection);
  }

  ping(): Promise<void> {
    return this.connection.request('', () => undefined);
  }

  close(): Promise<void> {
    this.connection.close();
    return Promise.resolve();
  }
}
