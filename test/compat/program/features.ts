// Written against release 0acadfc, and never to be changed to suit a later one.
import { Injectable, Module } from '@nestjs/common';
import {
  type Credentials,
  type Election,
  type ElectionOptions,
  getLockServiceToken,
  getRedissonClientToken,
  InjectLockService,
  InjectRedissonClient,
  type LockBody,
  type LockDecoratorOptions,
  type LockEvents,
  type LockHandle,
  type LockNames,
  LockService,
  type LockSnapshot,
  type NatMap,
  type OnBusy,
  onLockEvent,
  type PermitDecoratorOptions,
  RedissonClient,
  type RedissonErrorCode,
  RedissonModule,
  type RedissonModuleAsyncOptions,
  type RedissonModuleOptions,
  type RedissonOptionsFactory,
  SingleFlight,
  type SingleFlightDecoratorOptions,
  type SingleFlightOptions,
  WhileLeader,
  type WhileLeaderOptions,
  WithLock,
  WithPermit,
} from 'nestjs-redisson';
import { type InstrumentationOptions, instrumentLocks } from 'nestjs-redisson/otel';
import { RedissonHealthIndicator } from 'nestjs-redisson/terminus';
import {
  getTestLocksToken,
  RedissonTestingModule,
  type TestLocks,
  type TestLocksOptions,
} from 'nestjs-redisson/testing';
import { type Observable, of } from 'rxjs';
import { handle } from './mocks.js';

const cached: SingleFlightOptions = {
  ttl: 1000,
  staleFor: 100,
  serializer: JSON,
  onUnavailable: 'load',
  maxWaiters: 9,
};
const decorated: SingleFlightDecoratorOptions = { ttl: 1000, connection: 'cache', label: 'rates' };
const campaign: ElectionOptions = { watchdogTimeout: 5000, label: 'feed' };
const leading: WhileLeaderOptions = { ...campaign, connection: 'cache' };
const skip: OnBusy = 'skip';
const guarded: LockDecoratorOptions = { maxHoldTime: 1000, connection: 'cache' };
const pooled: PermitDecoratorOptions = { permits: 2 };

// Options are read as well as written, so their members may not widen.
export const ttls: number[] = [cached.ttl, decorated.ttl];
export const times: (number | undefined)[] = [cached.staleFor, decorated.staleFor, leading.watchdogTimeout];
export const rest = [skip, guarded.connection, pooled.label] satisfies unknown[];

// These stop compiling if a union gains a member.
export const reasons: Record<LockEvents['deposed']['reason'], 0> = { lost: 0, failed: 0, stopped: 0, released: 0 };
export const sources: Record<LockEvents['served']['from'], 0> = { store: 0, load: 0 };
export const kinds: Record<LockEvents['acquired']['kind'], 0> = {
  plain: 0,
  fair: 0,
  fenced: 0,
  read: 0,
  write: 0,
  red: 0,
  permit: 0,
};
export const code: RedissonErrorCode = 'LOCK_BUSY';

@Injectable()
export class Rates {
  readonly limit = 3;

  constructor(
    @InjectLockService('cache') private readonly locks: LockService,
    @InjectRedissonClient('cache') private readonly client: RedissonClient,
  ) {}

  @SingleFlight((currency: string) => `rate-${currency}`, decorated)
  async rate(currency: string): Promise<number> {
    const { value } = await this.locks.singleFlight(
      currency,
      ({ signal }) => ({ value: Number(signal.aborted) }),
      cached,
    );
    await this.locks.forget(currency);
    return value;
  }

  @SingleFlight('all', { ttl: 1000, waitTime: 100 })
  async all(): Promise<number[]> {
    return [];
  }

  @WhileLeader('feed', leading)
  async follow({ signal }: LockHandle): Promise<void> {
    signal.throwIfAborted();
  }

  @WithLock('stream', { waitTime: (ms: number) => ms, onBusy: () => of(0) })
  stream(ms: number): Observable<number> {
    return this.locks.observe(['a', 'b'] satisfies LockNames, () => of(ms));
  }

  @WithPermit('exports', { permits: (permits: number) => permits })
  async export(permits: number): Promise<number> {
    return permits;
  }

  async edit(body: LockBody<void>): Promise<string | undefined> {
    const ticket: string = await this.locks.detach(await this.locks.lock('page', { label: 'editor' }), 1000);
    await using resumed = await this.client.resume(ticket, { leaseTime: 1000 });
    await resumed.run(body);
    return (await this.locks.elect('feed', body, campaign).leader())?.host;
  }
}

@Injectable()
class Options implements RedissonOptionsFactory {
  createRedissonOptions() {
    const natMap: NatMap = { '10.0.0.1:6379': '127.0.0.1:6379' };
    const credentials = async (): Promise<Credentials> => ({ username: 'app', password: String(natMap) });
    return { address: 'redis://127.0.0.1:6379', credentials, counterTtl: 60_000 };
  }
}

const named: RedissonModuleOptions = { name: 'cache', isGlobal: false, maxWaiters: 100 };
const fromClass: RedissonModuleAsyncOptions = { useClass: Options };
const inMemory: TestLocksOptions = { name: 'cache', outageTimeout: 0 };

@Module({
  imports: [
    RedissonModule.forRoot(named),
    RedissonModule.forRootAsync(fromClass),
    RedissonTestingModule.forRoot(inMemory),
  ],
  providers: [Rates, RedissonHealthIndicator],
  exports: [getLockServiceToken('cache'), getRedissonClientToken('cache'), getTestLocksToken('cache')],
})
export class FeaturesModule {}

const grouping: InstrumentationOptions = { groupOf: (name) => name };

export const stops: (() => void)[] = [
  instrumentLocks(grouping),
  onLockEvent('deadlock', ({ cycle }) => cycle.map(({ name, host, pid }) => name + host + pid)),
  onLockEvent('elected', ({ token }) => token + 1),
];

export const outage = (locks: TestLocks): (() => void) => locks.simulateOutage();

// Mocks, which stop compiling if an interface gains a member that is not optional, or a method a narrower overload.
export const election: Election = { isLeader: false, leader: async () => null, stop: async () => undefined };

export const snapshot: LockSnapshot = {
  holds: [{ name: 'stock', kind: 'plain', label: undefined, heldFor: 1 }],
  waits: [{ name: 'stock', kind: 'plain', label: undefined, waitedFor: 1 }],
};

export const service: Pick<LockService, 'singleFlight' | 'forget' | 'elect' | 'detach' | 'resume' | 'snapshot'> = {
  singleFlight: async (_name, load) => load({ signal: handle.signal }),
  forget: async () => undefined,
  elect: () => election,
  detach: async () => 'ticket',
  resume: async () => handle,
  snapshot: () => snapshot,
};
