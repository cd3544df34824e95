import { type Callers, NOT_NEEDED, type Outcome, type Place } from '../core/contract/claim.js';
import type { RedisUnavailableError } from '../core/contract/errors.js';
import { RedisHoldClaim } from '../primitives/redis-claim.js';
import { RedisStore } from '../primitives/redis-store.js';
import { type Bid, TurnPlace } from '../primitives/turns/place.js';
import type { Call } from '../redis/call.js';
import { RedisKey } from '../redis/redis-key.js';
import type { Reply } from '../redis/script.js';
import type { RedisTransport } from '../redis/transport.js';
import { loadKey, overtakenKey, resultKey } from './keys.js';
import { flight, NEXT_IS_CALLED } from './lua.js';
import type {
  Attempt,
  FlightSource,
  FlightStore,
  LoadClaim,
  NewResult,
  Query,
  Stored,
  StoredResult,
} from './source.js';

function resultOf(reply: Reply = []): StoredResult | undefined {
  const [id, state, text] = reply as [string | undefined, StoredResult['state'], string?];
  return id === undefined ? undefined : { id, state, text };
}

/** The lock, the result and the overtaken loads. */
const keysOf = ({ key }: RedisKey) => [loadKey(key), resultKey(key), overtakenKey(key)];

/** A result is announced to all, so this place listens for that whoever's turn it is. */
class LoadPlace extends TurnPlace {
  protected override queue(): void {
    this.needsReleases = true;
    super.queue();
  }

  protected override onRelease(text?: string): void {
    if (text !== NEXT_IS_CALLED) super.onRelease();
  }
}

class RedisLoadClaim extends RedisHoldClaim implements LoadClaim {
  pause = 0;
  isOvertaken = false;
  /** The query and the bid of the attempt that is under way. */
  private query!: Query;
  private bid!: Bid;
  private found: StoredResult | undefined;
  private stamp = 0;
  private hasSentResult = false;

  constructor(
    redisKey: RedisKey,
    private readonly nextAttempt: () => Attempt,
    place?: TurnPlace,
  ) {
    super(redisKey, place);
  }

  get id(): string {
    return this.holderId;
  }

  protected get channel(): string {
    return loadKey(this.redisKey.key);
  }

  override async attempt(lease: number, willWait: boolean, isLastTry?: boolean): Promise<Outcome> {
    const attempt = this.nextAttempt();
    this.query = attempt.query;
    this.found = undefined;
    const outcome = await super.attempt(lease, willWait, isLastTry);
    attempt.onAnswer?.(outcome, this.found);
    if (outcome.is !== 'granted') return outcome;
    this.stamp = outcome.token as number;
    return { ...outcome, token: undefined };
  }

  /** Storing frees the lock, and a renewal that comes just after must not take that for a loss. */
  override async renew(lease: number): Promise<boolean> {
    return (await super.renew(lease)) || this.hasSentResult;
  }

  async isCurrent(): Promise<boolean> {
    const call = this.call(flight.isCurrent, [loadKey(this.redisKey.key)], [this.id, this.stamp]);
    call.persistence = 'none';
    return (await call.reply) === 1;
  }

  async store({ text, ttl, staleFor }: NewResult): Promise<Stored> {
    const args = [this.id, this.channel, this.stamp, ttl, staleFor, Number(text !== undefined), text ?? ''];
    const call = this.call(flight.store, keysOf(this.redisKey), args);
    this.hasSentResult = true;
    const reply = await call.reply;
    return { held: reply !== -1 || call.inDoubt, listeners: 0, isAccepted: reply === 1 };
  }

  protected acquire(lease: number, bid: Bid): Call {
    const { query } = this;
    const [lock, result] = keysOf(this.redisKey);
    const keys = [lock, result, this.marker];
    this.bid = bid;
    return query.to === 'load'
      ? this.call(flight.acquire, keys, [this.id, lease, query.unusable, ...bid])
      : this.call(flight.acquireRefresh, keys, [this.id, lease, query.id]);
  }

  protected override refused(reply: [number, string?]): Outcome {
    this.found = resultOf((reply as Reply[])[2]);
    if (!this.found) return super.refused(reply);
    // As with a grant, the script has taken the place out of the queue.
    this.place?.granted(this.bid, 0);
    return NOT_NEEDED;
  }

  protected sendRenewal(lease: number): Call {
    const [lock, , overtaken] = keysOf(this.redisKey);
    const call = this.call(flight.renew, [lock, overtaken], [this.id, lease]);
    call.reply.then((reply) => (this.isOvertaken ||= reply === 2)).catch(() => undefined);
    return call;
  }

  protected sendRelease(): Call {
    return this.call(flight.release, keysOf(this.redisKey), [this.id, this.channel, this.pause]);
  }
}

class RedisFlight implements FlightSource {
  constructor(
    private readonly transport: RedisTransport,
    private readonly redisKey: RedisKey,
    /** The client's servers that are known to be down. */
    private readonly outages: Map<string, RedisUnavailableError>,
  ) {}

  get knownOutage(): RedisUnavailableError | undefined {
    return this.outages.size > 0 ? this.outages.get(this.transport.serverOf(this.redisKey.key)) : undefined;
  }

  read(expectsFresh: boolean): Promise<StoredResult | undefined> {
    return expectsFresh ? this.readFresh() : this.readWithClock();
  }

  /** Its keys are named after the load's, so that they are apart from those of a lock of the same name. */
  newPlace(callers: Callers): Place {
    const { transport, name, key } = this.redisKey;
    return new LoadPlace(new RedisKey(transport, name, loadKey(key)), callers);
  }

  newClaim(nextAttempt: () => Attempt, place?: Place): LoadClaim {
    return new RedisLoadClaim(this.redisKey, nextAttempt, place as LoadPlace | undefined);
  }

  async forget(): Promise<void> {
    const { name, key } = this.redisKey;
    await this.transport.call(flight.forget, name, keysOf(this.redisKey), [loadKey(key)]).reply;
  }

  /** One read is repeated in the background, and its answer ends the outage. */
  noteOutage(error: RedisUnavailableError): void {
    const server = this.transport.serverOf(this.redisKey.key);
    if (this.outages.has(server)) return;
    this.outages.set(server, error);
    void this.transport.persist(this.lookUp()).then(() => this.outages.delete(server));
  }

  private readFresh(): Promise<StoredResult | undefined> {
    const { name, key } = this.redisKey;
    const call = this.transport.call(flight.peek, name, [resultKey(key)]);
    call.persistence = 'none';
    return call.reply.then((reply) => {
      const [id, freshSince, text] = reply as (string | null)[];
      if (id === null) return undefined;
      return freshSince === null ? this.readWithClock() : { id, state: 'usable', text: text ?? undefined };
    });
  }

  private readWithClock(): Promise<StoredResult | undefined> {
    const call = this.lookUp();
    call.persistence = 'none';
    return call.reply.then(resultOf);
  }

  private lookUp(): Call {
    const { name, key } = this.redisKey;
    return this.transport.call(flight.lookUp, name, [resultKey(key), loadKey(key)]);
  }
}

/** A Redis store that keeps results as well as locks. */
export class RedisFlightStore extends RedisStore implements FlightStore {
  readonly #outages = new Map<string, RedisUnavailableError>();

  flight(name: string): FlightSource {
    return new RedisFlight(this.transport, this.transport.keyOf(name), this.#outages);
  }
}
