import type { Clock } from '../core/base/clock.js';
import { type Outcome, outageOf, type Wake } from '../core/contract/claim.js';
import { isOutage } from '../core/contract/errors.js';
import { nextHolderId } from '../core/contract/holder-id.js';
import { MemoryChannel } from './memory-channel.js';
import {
  type Bidder,
  type FlightSource,
  type LoadClaim,
  type LoadEnding,
  type Query,
  SERVED,
  type StoredResult,
} from './source.js';

/** How requests reach a `MemoryFlight`. In a test they can fail, as they would on a connection to Redis. */
interface MemoryLink {
  request<T>(name: string, step: () => T): Promise<T>;
  requestNow<T>(name: string, step: () => T): T | Promise<T>;
  change<T>(name: string, step: () => T): Promise<T>;
  whenReachable?(retry: () => void): () => void;
}

const direct = <T>(_name: string, step: () => T) => Promise.resolve(step());

export const DIRECT_LINK: MemoryLink = { request: direct, requestNow: (_name, step) => step(), change: direct };

interface Load {
  readonly id: string;
  expiresAt: number;
}

interface Entry extends Omit<StoredResult, 'state'> {
  refreshAt: number;
  readonly expiresAt: number;
}

/** One name's result and lock in memory, by the rules that the scripts follow in Redis. */
export class MemoryFlight {
  private entry: Entry | undefined;
  private holder: Load | undefined;
  private readonly overtaken = new Set<Load>();
  private readonly channel = new MemoryChannel();

  constructor(
    private readonly name: string,
    private readonly clock: Clock,
    /** If not, a result is only for those who were waiting for it. */
    private readonly keepsResults = true,
  ) {}

  through(link: MemoryLink): FlightSource {
    const read = () => {
      const result = this.result();
      return { time: this.clock.now(), result: result?.state === 'expired' ? undefined : result };
    };
    return {
      read: () => link.request(this.name, read),
      newClaim: (bidder) => this.newClaim(link, bidder),
      forget: () => link.change(this.name, () => this.forget()),
      // A request finds out at once.
      isKnownDown: false,
      noteOutage: () => undefined,
    };
  }

  /** Drops the lock without a word to its holder. */
  forgetHolders(): void {
    this.holder = undefined;
    this.overtaken.clear();
    this.channel.announce();
  }

  private newClaim(link: MemoryLink, bidder: Bidder): LoadClaim {
    const load = { id: nextHolderId(), expiresAt: 0 };
    const request = <T>(step: () => T) =>
      link.request(this.name, step).catch((error: unknown) => {
        if (isOutage(error)) bidder.onOutage();
        throw error;
      });
    const claim = {
      id: load.id,
      ending: undefined as LoadEnding | undefined,
      isStored: false,
      isOvertaken: false,
      attempt: async (lease: number): Promise<Outcome> => {
        const outcome = await request(() => this.attempt(load, lease, bidder.nextQuery())).catch(outageOf);
        if ('state' in outcome) return bidder.onResult(outcome) ? SERVED : claim.attempt(lease);
        if (outcome.is === 'refused' && outcome.holder) bidder.onOtherLoad(outcome.holder, this.clock.now());
        return outcome;
      },
      watch: (wake: Wake) => this.channel.watch(wake),
      whenReachable: link.whenReachable?.bind(link),
      renew: (lease: number) =>
        link.requestNow(this.name, () => {
          claim.isOvertaken = this.overtaken.has(load);
          return this.renew(load, lease);
        }),
      release: () =>
        request(() => {
          claim.isStored = this.applyEnding(load, claim.ending);
          return { held: this.end(load), listeners: 0 };
        }),
      abandon: () => Promise.resolve(void this.end(load)),
    };
    return claim;
  }

  private liveHolder(): Load | undefined {
    return this.holder && this.holder.expiresAt > this.clock.now() ? this.holder : undefined;
  }

  private result(): StoredResult | undefined {
    if (!this.entry) return undefined;
    const { refreshAt, expiresAt, ...result } = this.entry;
    const time = this.clock.now();
    if (time >= expiresAt) return { ...result, state: 'expired' };
    return { ...result, state: time >= refreshAt && !this.liveHolder() ? 'due' : 'usable' };
  }

  private attempt(load: Load, lease: number, query: Query): Outcome | StoredResult {
    const result = this.result();
    const holder = this.liveHolder();
    const time = this.clock.now();
    if (query.to === 'refresh') {
      if (result?.id !== query.id || result.state !== 'due') return { is: 'refused' };
    } else if (result && result.id !== query.unusable) {
      if (result.state !== 'expired' || result.storedAt >= query.since) return result;
    }
    if (holder) return { is: 'refused', holder: holder.id, retryIn: holder.expiresAt - time };
    load.expiresAt = time + lease;
    this.holder = load;
    return { is: 'granted' };
  }

  private isAlive(load: Load): boolean {
    return load.expiresAt > this.clock.now() && (this.holder === load || this.overtaken.has(load));
  }

  private renew(load: Load, lease: number): boolean {
    if (!this.isAlive(load)) return false;
    load.expiresAt = Math.max(load.expiresAt, this.clock.now() + lease);
    return true;
  }

  /** Answers whether a result was stored. */
  private applyEnding(load: Load, ending: LoadEnding | undefined): boolean {
    const time = this.clock.now();
    if (this.liveHolder() !== load) return false;
    if (ending?.is === 'pause' && this.entry) this.entry.refreshAt = time + ending.ms;
    if (ending?.is !== 'result') return false;
    const { text, ttl, staleFor } = this.keepsResults ? ending : { ...ending, ttl: 0, staleFor: 0 };
    this.entry = { id: load.id, text, storedAt: time, refreshAt: time + ttl, expiresAt: time + ttl + staleFor };
    return true;
  }

  /** False if the load had lost its lock. */
  private end(load: Load): boolean {
    const wasAlive = this.isAlive(load);
    this.overtaken.delete(load);
    if (this.holder === load) {
      this.holder = undefined;
      this.channel.announce();
    }
    return wasAlive;
  }

  private forget(): void {
    if (this.holder) this.overtaken.add(this.holder);
    this.entry = this.holder = undefined;
    this.channel.announce();
  }
}
