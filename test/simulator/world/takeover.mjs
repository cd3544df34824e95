// Everything through which Node tells the time, rolls dice or reaches the network.
import crypto from 'node:crypto';
import net from 'node:net';
import os from 'node:os';
import { performance } from 'node:perf_hooks';
import nodeTimers from 'node:timers';
import nodePromisedTimers from 'node:timers/promises';
import { random } from './random.mjs';
import { promisedTimers, timers } from './timers.mjs';
import { EPOCH, world } from './world.mjs';

const randomBytes = (length) => Buffer.from(Array.from({ length }, () => random.integer(0, 255)));

/** Puts the simulated world in Node's place, for good. No real socket can be opened afterwards. */
export function takeOverNode() {
  Object.assign(globalThis, timers);
  Object.assign(nodeTimers, timers);
  Object.assign(nodePromisedTimers, promisedTimers);
  performance.now = () => {
    world.process?.onClockRead?.();
    return world.process?.readClock() ?? 0;
  };
  Date.now = () => Math.floor(EPOCH + world.now);
  Math.random = random.next;
  crypto.randomBytes = randomBytes;
  crypto.randomUUID = () => `${random.integer(0, 2 ** 31)}`;
  os.hostname = () => 'sim';
  Object.defineProperty(process, 'pid', { get: () => world.process?.pid ?? 0 });
  net.connect = net.createConnection = (options) => world.process.network.connect(options);
}
