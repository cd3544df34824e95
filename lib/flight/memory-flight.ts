import type { Clock } from '../core/base/clock.js';
import { NOT_NEEDED, type Outcome, outageOf, type Released, type Wake } from '../core/contract/claim.js';
import { nextHolderId } from '../core/contract/holder-id.js';
import { MemoryChannel } from './memory-channel.js';
import type { Attempt, FlightSource, LoadClaim, NewResult, Query, StoredResult } from './source.js';

/** How requests reach a `MemoryFlight`. In a test they can fail, as they would on a connection to Redis. */
interface MemoryLink {
  request<T>(name: string, step: () => T): Promise<T>;
  requestNow<T>(name: string, step: () => T): T | Promise<T>;
  change<T>(name: string, step: () => T): Promise<T>;
  ifDown?(cleanUp: () => void): void;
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
    /** If not, a result is only for the claim that was waiting for it. */
    private readonly keepsResults = true,
  ) {}

  through(link: MemoryLink): FlightSource {
    return {
      read: () => link.request(this.name, () => this.result()),
      newClaim: (nextAttempt) => this.newClaim(link, nextAttempt),
      forget: () => link.change(this.name, () => this.forget()),
    };
  }

  /** Drops the lock without a word to its holder. */
  forgetHolders(): void {
    this.holder = undefined;
    this.overtaken.clear();
    this.channel.announce();
  }

  private newClaim(link: MemoryLink, nextAttempt: () => Attempt): LoadClaim {
    if (!this.keepsResults) this.entry = undefined;
    const load = { id: nextHolderId(), expiresAt: 0 };
    const request = <T>(step: () => T) => link.request(this.name, step);
    const claim = {
      id: load.id,
      pause: 0,
      isOvertaken: false,
      attempt: async (lease: number): Promise<Outcome> => {
        const attempt = nextAttempt();
        const answer = await request(() => this.attempt(load, lease, attempt.query)).catch(outageOf);
        const [outcome, result] = 'is' in answer ? [answer] : [NOT_NEEDED, answer];
        attempt.onAnswer?.(outcome, result);
        return outcome;
      },
      watch: (wake: Wake) => this.channel.watch(wake),
      whenReachable: link.whenReachable?.bind(link),
      renew: (lease: number) =>
        link.requestNow(this.name, () => {
          claim.isOvertaken = this.overtaken.has(load);
          return this.renew(load, lease);
        }),
      isCurrent: () => request(() => this.liveHolder() === load),
      store: (result: NewResult) => request(() => ({ isAccepted: this.store(load, result), ...this.end(load) })),
      release: () => {
        link.ifDown?.(() => this.end(load));
        return request(() => {
          if (claim.pause && this.entry && this.liveHolder() === load)
            this.entry.refreshAt = this.clock.now() + claim.pause;
          return this.end(load);
        });
      },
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
      return result;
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

  /** Answers whether the result was accepted. */
  private store(load: Load, { text, ttl, staleFor }: NewResult): boolean {
    if (this.liveHolder() !== load) return false;
    const refreshAt = this.clock.now() + ttl;
    this.entry = { id: load.id, text, refreshAt, expiresAt: refreshAt + staleFor };
    return true;
  }

  private end(load: Load): Released {
    const held = this.isAlive(load);
    this.overtaken.delete(load);
    if (this.holder === load) {
      this.holder = undefined;
      this.channel.announce();
    }
    return { held, listeners: 0 };
  }

  private forget(): void {
    if (this.holder) this.overtaken.add(this.holder);
    this.entry = this.holder = undefined;
    this.channel.announce();
  }
}
