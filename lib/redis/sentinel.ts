import type { Redis, RedisOptions, SentinelAddress } from 'ioredis';
import type { Dialler } from './dial.js';
import { SentinelFailure } from './failures.js';
import { isHostName } from './tls.js';
import { mapped, oneMaster, type Topology } from './topology.js';

export type SentinelLogin = Pick<RedisOptions, 'sentinelUsername' | 'sentinelPassword'>;

type Sentinel = Partial<SentinelAddress>;

const isAmong = (sentinels: readonly Sentinel[], { host, port }: Sentinel) =>
  sentinels.some((other) => other.host === host && other.port === port);

/** The configured sentinels, and those that one of them last named. ioredis forgets these with each connection. */
class Sentinels {
  /** In the order that they are asked. */
  all: readonly Sentinel[];

  constructor(
    private readonly configured: readonly Sentinel[],
    private readonly dialler: Dialler,
  ) {
    this.all = configured;
  }

  /** Asks one after another for the others, until one answers. */
  async discover(options: RedisOptions, signal: AbortSignal): Promise<void> {
    const { sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls, family } = options;
    const connection = { username, password, tls, family, connectTimeout: this.dialler.timeout };
    for (const sentinel of this.all) {
      try {
        const target = { ...connection, port: 26379, ...sentinel };
        const others = await this.dialler.consult(target, signal, (redis) => othersOf(redis, options));
        const known = [...this.configured, sentinel, ...others];
        const kept = this.all.filter((each) => isAmong(known, each));
        this.all = [...kept, ...others.filter((each) => !isAmong(kept, each))];
        return;
      } catch {
        this.askLast(sentinel);
      }
    }
  }

  /** A sentinel that hangs, or names the wrong master, must not be the first one asked every time. */
  askLast(sentinel: Sentinel): void {
    this.all = this.all.toSorted((a, b) => Number(a === sentinel) - Number(b === sentinel));
  }
}

async function othersOf(sentinel: Redis, { name = '', natMap, updateSentinels }: RedisOptions): Promise<Sentinel[]> {
  const reply = updateSentinels === false ? [] : await sentinel.call('sentinel', 'sentinels', name);
  // Each is a list of fields and their values.
  return (reply as string[][]).map((fields) => {
    const [host, port] = ['ip', 'port'].map((field) => fields[fields.indexOf(field) + 1]);
    return mapped(natMap, `${host}:${port}`) ?? { host, port: Number(port) };
  });
}

/** Whichever master the sentinels give. `otherLogin` is for when they refuse the one in `options`. */
export function viaSentinels(options: RedisOptions, otherLogin: SentinelLogin | undefined, dialler: Dialler): Topology {
  const sentinels = new Sentinels(options.sentinels ?? [], dialler);
  let logins: SentinelLogin[] = otherLogin ? [{}, otherLogin] : [{}];
  const shared: RedisOptions = {
    ...options,
    natMap: options.tls ? withServerName(options.natMap) : options.natMap,
    failoverDetector: true,
    sentinelCommandTimeout: options.sentinelCommandTimeout ?? dialler.timeout,
  };
  return oneMaster(dialler, async (purpose, signal) => {
    const order = sentinels.all;
    const dial = (login: SentinelLogin) => {
      void sentinels.discover({ ...options, ...login }, signal);
      return dialler.dial({ ...shared, ...login, sentinels: [...order] }, purpose, signal);
    };
    const [first, second] = logins;
    try {
      return await dial(first);
    } catch (error) {
      sentinels.askLast(order[0]);
      if (logins.length === 1 || !(error instanceof SentinelFailure && error.wasRefused)) throw error;
      const dialled = await dial(second);
      logins = [second, first];
      return dialled;
    }
  });
}

/** The master's host is known only once a sentinel has answered. ioredis gives what `natMap` returns to Node's TLS. */
function withServerName(natMap: RedisOptions['natMap']): RedisOptions['natMap'] {
  return (announced) => {
    const colon = announced.lastIndexOf(':');
    const target = mapped(natMap, announced) ?? {
      host: announced.slice(0, colon),
      port: Number(announced.slice(colon + 1)),
    };
    return isHostName(target.host) ? { ...target, servername: target.host } : target;
  };
}
