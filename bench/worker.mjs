// One process of one contestant. It takes a task on each line of its input, and answers with a line of JSON.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { seededRandom } from '../test/chaos/random.mjs';
import { gate, times } from '../test/support/wait.mjs';
import { cacheTasks } from './caches.mjs';
import { connect, CONTESTANTS } from './contestants.mjs';
import { growthTasks } from './growth.mjs';
import { heldTasks } from './held.mjs';
import { profileTasks } from './profile.mjs';

// Counted here, since Redis's own statistics do not tell a client's command from one that a script calls.
let requests = 0;
const { sendCommand } = Redis.prototype;
Redis.prototype.sendCommand = function (...args) {
  requests++;
  return sendCommand.apply(this, args);
};

const contestant = process.argv[2];
const setup = JSON.parse(process.argv[3]);
const withLock = await CONTESTANTS[contestant].open?.(setup);
const data = connect(setup);

const TASKS = {
  ...cacheTasks(contestant, setup),
  ...growthTasks(contestant, setup, data),
  ...heldTasks(withLock),
  ...profileTasks(),

  /** Callers lock in a loop, spread over so many `names`, with one of the three bodies. */
  async loop(name, callers, names, bodyName, duration) {
    const end = performance.now() + duration;
    const waits = [];
    let [inTime, turns, lastWritten] = [0, 0, undefined];
    await times(callers, async (i) => {
      const own = `${name}-${i % names}`;
      let askedAt;
      const enter = () => void waits.push(performance.now() - askedAt);
      const body = {
        empty: enter,
        async counter() {
          enter();
          const value = Number(await data.get(`${own}-value`));
          // Another process wrote last, so this one's turn has just begun.
          if (value !== lastWritten) turns++;
          await data.set(`${own}-value`, (lastWritten = value + 1));
        },
        async job() {
          enter();
          await sleep(10);
          await data.incr(`${own}-value`);
        },
      }[bodyName];
      while ((askedAt = performance.now()) < end) {
        await withLock(own, body);
        if (performance.now() < end) inTime++;
      }
    });
    return { calls: waits.length, inTime, turns, waits, time: duration + performance.now() - end };
  },

  /** Calls arrive at random, whether or not earlier ones are done. One seed gives every contestant the same times. */
  async steady(name, perSecond, duration, seed) {
    const random = seededRandom(seed);
    const gap = () => (-Math.log(1 - random()) * 1000) / perSecond;
    const start = performance.now();
    const [calls, waits] = [[], []];
    for (let due = gap(); due < duration; due += gap()) {
      await sleep(Math.max(start + due - performance.now(), 0));
      const askedAt = performance.now();
      const body = async () => {
        waits.push(performance.now() - askedAt);
        await sleep(4);
        await data.incr(`${name}-value`);
      };
      calls.push(withLock(name, body));
    }
    await Promise.all(calls);
    return { calls: calls.length, waits };
  },

  async stampede(name, callers) {
    const start = performance.now();
    let loads = 0;
    const rebuild = async () => {
      if (await data.get(`${name}-value`)) return;
      loads++;
      await sleep(50);
      await data.set(`${name}-value`, 1);
    };
    await times(callers, async () => (await data.get(`${name}-value`)) ?? withLock(name, rebuild));
    return { loads, time: performance.now() - start };
  },

  /** Holds the lock, with waiters behind it if asked, until the process is killed. */
  async occupy(name, callers) {
    for (let i = 0; i < callers; i++) void withLock(name, () => gate().opened);
    return {};
  },
};

/** Adds the requests and the microseconds of CPU that the task took. */
async function perform(task, args) {
  const [requestsBefore, cpuBefore] = [requests, process.cpuUsage()];
  const result = await TASKS[task](...args);
  const { user, system } = process.cpuUsage(cpuBefore);
  return { ...result, requests: requests - requestsBefore, cpu: user + system };
}

console.log('{}');
for await (const line of createInterface({ input: process.stdin })) {
  const [task, startAt, ...args] = line.split(' ').map((word) => (/^[\d.]+$/.test(word) ? Number(word) : word));
  await sleep(Math.max(startAt - Date.now(), 0));
  console.log(JSON.stringify(await perform(task, args).catch((error) => ({ error: error.message }))));
}
process.exit();
