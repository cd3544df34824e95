// Compiled and never run. The compiler fails on an expected error that does not come.
import { EMPTY, Observable, of } from 'rxjs';
import {
  type Lock,
  type LockDecoratorOptions,
  type LockService,
  SingleFlight,
  WithLock,
  type WithLockOptions,
  WithPermit,
  type WithPermitOptions,
} from '../../lib/index.js';

const fixed: WithLockOptions = { waitTime: 5 };
const fixedPermits: WithPermitOptions<'skip'> = { permits: 2, onBusy: 'skip' };
const wide: LockDecoratorOptions = { waitTime: () => 5 };
export const waitTime: number | undefined = fixed.waitTime;

export class Fits {
  tenant = 'acme';

  @WithLock((id: number) => `p-${id}`)
  async fewerArguments(_id: number, _note?: string) {}

  @WithLock(function (this: Fits, id: number) {
    return [this.tenant, `${id}`];
  })
  async usesThis(_id: number) {}

  @WithLock('a', { onBusy: 'skip' })
  async skipsVoid() {}

  @WithLock(['a', 'b'], { onBusy: 'skip' })
  async skipsOptional(): Promise<number | undefined> {
    return 1;
  }

  @WithPermit('a', { permits: 2, onBusy: (id: number) => id })
  async fallsBack(id: number): Promise<number> {
    return id;
  }

  @WithLock('a', {
    onBusy(id: number) {
      return id;
    },
  })
  async fallsBackByMethod(id: number): Promise<number> {
    return id;
  }

  @WithLock('a', { onBusy: () => EMPTY })
  stream(): Observable<number> {
    return of(1);
  }

  @WithLock('a')
  async generic<T>(value: T): Promise<T> {
    return value;
  }

  @WithLock('a')
  private async hidden() {}

  @WithLock<string>('a', fixed)
  @WithPermit<string, 'skip'>('a', fixedPermits)
  @WithLock('a', wide)
  async sharedOptions() {}

  @WithPermit('a', {
    signal: (_id: number, signal?: AbortSignal) => signal,
    waitTime: (id: number) => id,
    permits(this: Fits) {
      return this.tenant.length;
    },
    connection: 'legacy',
  })
  async perCall(_id: number, _signal?: AbortSignal) {}
}

export class DoesNotFit {
  // @ts-expect-error The name function takes another type.
  @WithLock((id: string) => id)
  async wrongType(_id: number) {}

  // @ts-expect-error The name function takes more arguments.
  @WithLock((a: string, b: string) => a + b)
  async tooMany(_a: string) {}

  // @ts-expect-error The name function is for another class.
  @WithLock(function (this: Fits) {
    return this.tenant;
  })
  async wrongThis() {}

  // @ts-expect-error The name function gives a number.
  @WithLock((id: number) => id)
  async wrongName(_id: number) {}

  // @ts-expect-error The method is synchronous.
  @WithLock('a')
  synchronous(): number {
    return 1;
  }

  // @ts-expect-error Skipping would give undefined.
  @WithLock('a', { onBusy: 'skip' })
  async skipsNumber(): Promise<number> {
    return 1;
  }

  // @ts-expect-error The fallback gives another type.
  @WithLock('a', { onBusy: () => 'busy' })
  async wrongFallback(): Promise<number> {
    return 1;
  }

  // @ts-expect-error The fallback, written as a method, gives another type.
  @WithLock('a', {
    onBusy() {
      return 'busy';
    },
  })
  async wrongFallbackByMethod(): Promise<number> {
    return 1;
  }

  // @ts-expect-error A list of names cannot share permits.
  @WithPermit(['a'], { permits: 1 })
  async listOfPermits() {}

  // @ts-expect-error The signal function takes another type.
  @WithLock('a', { signal: (signal: AbortSignal) => signal })
  async wrongSignal(_id: number) {}

  // @ts-expect-error The waitTime function gives a string.
  @WithLock('a', { waitTime: (id: string) => id })
  async wrongWaitTime(_id: string) {}

  // @ts-expect-error The permits function takes more arguments.
  @WithPermit('a', { permits: (total: number) => total })
  async wrongPermits() {}
}

// @ts-expect-error Java's habit.
export const leased = (lock: Lock) => lock.lock(10);

export const observed = (locks: LockService): Observable<number>[] => [
  locks.observe('a', () => of(1)),
  locks.observe('a', () => Promise.resolve(of(1))),
];

export class Flights {
  @SingleFlight('token', { ttl: (token: { expiresIn: number }) => token.expiresIn * 1000, refresh: 'inline' })
  async token() {
    return { value: 'secret', expiresIn: 60 };
  }

  // @ts-expect-error The result can be null.
  @SingleFlight('product', { ttl: (product: { id: number }) => product.id })
  async product(): Promise<{ id: number } | null> {
    return null;
  }

  // @ts-expect-error The ttl function gives a string.
  @SingleFlight('rates', { ttl: () => '1m' })
  async rates() {}

  // @ts-expect-error A parameter with a default is still one.
  @SingleFlight('page', { ttl: 1000 })
  async page(_number = 1) {}
}

export const lasting = (locks: LockService): Promise<{ life: number }> =>
  locks.singleFlight('a', async () => ({ life: 1 }), { ttl: ({ life }) => life });
