import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdtempSync, openSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findRedisServer } from '../../../scripts/redis-server.mjs';
import { until } from '../../support/wait.mjs';
import { EPOCH, world } from '../world/world.mjs';
import { BlockingConnection } from './connection.mjs';
import { decode, encode } from './resp.mjs';

const CLOCK_SOURCE = fileURLToPath(new URL('clock.c', import.meta.url));
const MOST_SUBSCRIBERS = 48;
/** Redis's clock moves on by this many microseconds for each request, even if no virtual time has passed. */
const SERVICE_TIME = 3;

/** One real redis-server, which sees only virtual time and does nothing unless it is asked. */
export class RealRedis {
  #clock;
  #connections;
  #word = Buffer.alloc(8);
  #microseconds = 0;
  #subscribers = new Map();

  /** It listens on no port, and its files are gone by the time that this resolves. */
  static async start() {
    const folder = mkdtempSync(join(tmpdir(), 'simulator-'));
    try {
      const [library, socket] = [join(folder, 'clock.so'), join(folder, 'socket')];
      execFileSync('cc', ['-O2', '-shared', '-fPIC', '-o', library, CLOCK_SOURCE]);
      const redis = new RealRedis(openSync(join(folder, 'clock'), 'w+'));
      const options = ['--port', '0', '--unixsocket', socket, '--save', '', '--enable-debug-command', 'yes'];
      const env = { ...process.env, LD_PRELOAD: library, SIMULATOR_PID: process.pid };
      spawn(findRedisServer(), options, { env, stdio: ['ignore', 'ignore', 'inherit', redis.#clock] }).unref();
      const open = () => BlockingConnection.open(socket);
      redis.#connections = [await until(() => existsSync(socket) && open().catch(() => undefined))];
      while (redis.#connections.length < MOST_SUBSCRIBERS) redis.#connections.push(await open());
      // Keys then expire when they are looked at, and not when a real timer happens to fire.
      if (redis.call('debug', 'set-active-expire', 0) !== 'OK') throw new Error('Redis refused DEBUG');
      return redis;
    } finally {
      rmSync(folder, { recursive: true });
    }
  }

  constructor(clock) {
    this.#clock = clock;
    this.#setClock();
  }

  /** Makes it as new, for a run that starts at time 0. */
  reset() {
    for (const channel of this.#subscribers.keys()) this.setSubscribers(channel, 0);
    this.#microseconds = 0;
    this.calls(['config', 'set', 'maxmemory', 0, 'min-replicas-to-write', 0], ['flushall']);
  }

  exchange(bytes) {
    this.#setClock();
    return this.#connections[0].exchange(bytes);
  }

  calls(...commands) {
    return this.exchange(commands.map(encode).join('')).replies.map(decode);
  }

  call(...args) {
    return this.calls(args)[0];
  }

  cpuSeconds() {
    const [, system, user] = /used_cpu_sys:([\d.]+)\s+used_cpu_user:([\d.]+)/.exec(this.call('info', 'cpu'));
    return Number(system) + Number(user);
  }

  /** Scripts count subscribers, so each is a real connection. Only the first one's messages are used. */
  setSubscribers(channel, count) {
    let actual = this.#subscribers.get(channel) ?? 0;
    while (actual < count) this.#connections[actual++].exchange(encode(['subscribe', channel]));
    while (actual > count) this.#connections[--actual].exchange(encode(['unsubscribe', channel]));
    if (count > 0) this.#subscribers.set(channel, count);
    else this.#subscribers.delete(channel);
  }

  #setClock() {
    this.#microseconds = Math.max(this.#microseconds + SERVICE_TIME, Math.round((EPOCH + world.now) * 1000));
    this.#word.writeBigInt64LE(BigInt(this.#microseconds));
    writeSync(this.#clock, this.#word, 0, 8, 0);
  }
}
