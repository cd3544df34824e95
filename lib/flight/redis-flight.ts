import type { Outcome, Released } from '../core/contract/claim.js';
import { isOutage } from '../core/contract/errors.js';
import { RedisHoldClaim } from '../primitives/redis-claim.js';
import { RedisStore, type RedisStoreSettings } from '../primitives/redis-store.js';
import type { Call } from '../redis/call.js';
import type { RedisKey } from '../redis/redis-key.js';
import type { Reply } from '../redis/script.js';
import type { RedisTransport } from '../redis/transport.js';
import { loadKey, overtakenKey, resultKey } from './keys.js';
import { flight } from './lua.js';
import {
  type Bidder,
  type FlightSource,
  type FlightStore,
  type LoadClaim,
  type LoadEnding,
  type Reading,
  SERVED,
  type StoredResult,
} from './source.js';

/** A longer result is sent by itself, so that no batch grows past what Redis accepts. */
const LONGEST_BATCHED_TEXT = 64 * 1024;

const NO_RESULT: Reading = { time: undefined, result: undefined };

function resultOf(reply: Reply | undefined): StoredResult | undefined {
  if (!reply) return undefined;
  const [id, state, storedAt, text] = reply as [string, StoredResult['state'], number, string?];
  return { id, state, storedAt, text };
}

/** The lock, the result and the overtaken loads. */
const keysOf = ({ key }: RedisKey) => [loadKey(key), resultKey(key), overtakenKey(key)];

class RedisLoadClaim extends RedisHoldClaim implements LoadClaim {
  ending: LoadEnding | undefined;
  isStored = false;
  isOvertaken = false;
  private latestAcquire!: Call;
  private stamp = 0;

  constructor(
    redisKey: RedisKey,
    private readonly bidder: Bidder,
  ) {
    super(redisKey);
  }

  get id(): string {
    return this.holderId;
  }

  protected get channel(): string {
    return loadKey(this.redisKey.key);
  }

  override async attempt(lease: number, willWait: boolean): Promise<Outcome> {
    const answer = await super.attempt(lease, willWait);
    // The queue takes a grant that no replica confirmed for an outage.
    if (answer.is === 'outage' || answer.is === 'handed-back') this.bidder.onOutage();
    if (answer.is === 'granted') {
      this.stamp = answer.token as number;
      return { ...answer, token: undefined };
    }
    if (answer.is !== 'refused') return answer;
    const [, , time, found] = (await this.latestAcquire.reply) as Reply[];
    const result = resultOf(found);
    if (result) return this.bidder.onResult(result) ? SERVED : this.attempt(lease, willWait);
    if (answer.holder) this.bidder.onOtherLoad(answer.holder, time as number);
    return answer;
  }

  override async release(keepFor: number): Promise<Released> {
    const { held } = await this.reportingOutage(super.release(keepFor));
    // Waiters take no turns, so there is nobody to make way for.
    return { held, listeners: 0 };
  }

  protected acquire(lease: number): Call {
    const [lock, result] = keysOf(this.redisKey);
    const keys = [lock, result, this.marker];
    const query = this.bidder.nextQuery();
    return (this.latestAcquire =
      query.to === 'load'
        ? this.call(flight.acquire, keys, [this.id, lease, query.since, query.unusable])
        : this.call(flight.acquireRefresh, keys, [this.id, lease, query.id]));
  }

  protected sendRenewal(lease: number): Call {
    const [lock, , overtaken] = keysOf(this.redisKey);
    const call = this.call(flight.renew, [lock, overtaken], [this.id, lease]);
    call.reply.then((reply) => (this.isOvertaken ||= reply === 2)).catch(() => undefined);
    return call;
  }

  protected sendRelease(): Call {
    const { ending, id, channel } = this;
    const keys = keysOf(this.redisKey);
    if (ending?.is !== 'result') return this.call(flight.release, keys, [id, channel, ending?.ms ?? 0]);
    const { text, ttl, staleFor } = ending;
    const hasText = Number(text !== undefined);
    const call = this.call(flight.store, keys, [id, channel, this.stamp, ttl, staleFor, hasText, text ?? '']);
    call.alone ||= (text?.length ?? 0) > LONGEST_BATCHED_TEXT;
    // It gets one try. Repeats through an outage only free the lock, and keep no result in memory.
    this.ending = undefined;
    call.reply.then((reply) => (this.isStored = reply === 1)).catch(() => undefined);
    return call;
  }

  private reportingOutage<T>(request: Promise<T>): Promise<T> {
    return request.catch((error: unknown) => {
      if (isOutage(error)) this.bidder.onOutage();
      throw error;
    });
  }
}

class RedisFlight implements FlightSource {
  constructor(
    private readonly transport: RedisTransport,
    private readonly redisKey: RedisKey,
    /** The client's servers that are known to be down. */
    private readonly outages: Set<string>,
  ) {}

  get isKnownDown(): boolean {
    return this.outages.size > 0 && this.outages.has(this.transport.serverOf(this.redisKey.key));
  }

  read(expectsFresh: boolean): Promise<Reading> {
    return expectsFresh ? this.readFresh() : this.readWithClock();
  }

  newClaim(bidder: Bidder): LoadClaim {
    return new RedisLoadClaim(this.redisKey, bidder);
  }

  async forget(): Promise<void> {
    const { name, key } = this.redisKey;
    await this.transport.call(flight.forget, name, keysOf(this.redisKey), [loadKey(key)]).reply;
  }

  /** One read is repeated in the background, and its answer ends the outage. */
  noteOutage(): void {
    const server = this.transport.serverOf(this.redisKey.key);
    if (this.outages.has(server)) return;
    this.outages.add(server);
    void this.transport.persist(this.lookUp()).then(() => this.outages.delete(server));
  }

  private readFresh(): Promise<Reading> {
    const { name, key } = this.redisKey;
    const call = this.transport.call(flight.peek, name, [resultKey(key)]);
    call.persistence = 'none';
    return call.reply.then((reply) => {
      const [id, freshSince, text] = reply as (string | null)[];
      if (id === null) return NO_RESULT;
      if (freshSince === null) return this.readWithClock();
      const result = { id, state: 'usable', storedAt: Number(freshSince), text: text ?? undefined } as const;
      return { time: undefined, result };
    });
  }

  private readWithClock(): Promise<Reading> {
    const call = this.lookUp();
    call.persistence = 'none';
    return call.reply.then((reply) => {
      const [time, found] = reply as [number, Reply?];
      return { time, result: resultOf(found) };
    });
  }

  private lookUp(): Call {
    const { name, key } = this.redisKey;
    return this.transport.call(flight.lookUp, name, [resultKey(key), loadKey(key)]);
  }
}

/** A Redis store that keeps results as well as locks. */
export class RedisFlightStore extends RedisStore implements FlightStore {
  readonly #transport: RedisTransport;
  readonly #outages = new Set<string>();

  constructor(transport: RedisTransport, settings: RedisStoreSettings) {
    super(transport, settings);
    this.#transport = transport;
  }

  flight(name: string): FlightSource {
    return new RedisFlight(this.#transport, this.#transport.keyOf(name), this.#outages);
  }
}
