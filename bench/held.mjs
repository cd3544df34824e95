// The workloads that hold many locks: what each weighs, and what renewing it costs.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { GRACE, heapUsed, readCounters } from './measure.mjs';

/** Every contestant renews at a third of the lease. */
const RENEWALS_PER_LEASE = 3;

/** A peer's body gets no handle. */
function isGivenUp({ handle }) {
  try {
    handle?.assertHeld();
    return false;
  } catch {
    return true;
  }
}

/** What a worker can be asked to do. The locks are held until the process is killed. */
export function heldTasks(withLock) {
  const holds = [];
  let heapBefore;
  return {
    async take(name, locks) {
      heapBefore = heapUsed();
      const start = performance.now();
      await new Promise((resolve, reject) => {
        // Keeping `finish` keeps the caller's promises alive, as a real body's would be.
        const body = (handle) => new Promise((finish) => holds.push({ handle, finish }) === locks && resolve());
        for (let i = 0; i < locks; i++) withLock(`${name}-${i}`, body).catch(reject);
      });
      return { time: performance.now() - start };
    },

    async watch(duration) {
      const delay = monitorEventLoopDelay({ resolution: 10 });
      delay.enable();
      await sleep(duration);
      delay.disable();
      return { longestLoopDelay: delay.max / 1e6 };
    },

    async weigh() {
      const givenUp = holds.filter(isGivenUp).length;
      return { givenUp, bytes: heapUsed() - heapBefore, resident: process.memoryUsage().rss };
    },
  };
}

/** Watches for a whole lease after the last grant, so a lock that is not renewed is gone by the end. */
export function held(fullSize, lease) {
  async function round({ team, masters, name, scale }) {
    const locks = Math.ceil(fullSize * scale);
    const ask = async (...task) => (await team.run([task], 3 * lease + GRACE))[0];
    await team.growTo(1);
    const empty = await readCounters(masters);
    const { time } = await ask('take', name, locks);
    const [before, start] = [await readCounters(masters), performance.now()];
    const { cpu, longestLoopDelay } = await ask('watch', lease);
    const [after, elapsed] = [await readCounters(masters), performance.now() - start];
    const inRedis = await masters[0].eval("return #redis.call('keys', ARGV[1])", 0, `*${name}-*[0-9]`);
    const { givenUp, bytes, resident } = await ask('weigh');
    const renewals = (locks * RENEWALS_PER_LEASE * elapsed) / lease;
    return {
      locks,
      acquireTime: time,
      bytes: bytes / locks,
      resident: resident / 1e6,
      redisBytes: (after.memory - empty.memory) / locks,
      nodeRenewalCpu: cpu / renewals,
      redisRenewalCpu: (after.cpu - before.cpu) / renewals,
      nodeLoad: (100 * cpu) / (elapsed * 1000),
      redisLoad: (100 * (after.cpu - before.cpu)) / (elapsed * 1000),
      longestLoopDelay,
      lost: Math.max(locks - inRedis, givenUp),
    };
  }
  return { setup: { lease }, needsRedisAlone: true, playsOnce: true, round };
}
