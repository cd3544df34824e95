import { LeaseIndex } from '../../../lib/core/leasing/lease-index.js';
import { Watchdog } from '../../../lib/core/leasing/watchdog.js';
import { fakeableClock } from '../../../lib/testing/memory-clock.js';
import { countTimers, virtualTest as it } from '../../support/virtual-time.mjs';
import { blockEventLoop, elapse } from '../../support/wait.mjs';

/** A watchdog whose items leave when they tick. */
function watching(onTick = () => undefined) {
  const watchdog = new Watchdog(fakeableClock);
  const ticks = [];
  const add = (dueAt) => {
    const item = {
      dueAt,
      position: -1,
      tick(time) {
        ticks.push([item.dueAt, time]);
        watchdog.remove(item);
        onTick();
      },
    };
    watchdog.schedule(item);
    return item;
  };
  return { watchdog, ticks, add };
}

describe('the watchdog', () => {
  it('ticks each item at its time, however they were added, moved and removed', async () => {
    for (const stride of [1, 7, 23, 60]) {
      const { watchdog, ticks, add } = watching();
      const start = performance.now();
      const items = Array.from({ length: 61 }, (_, i) => add(start + 10 + 10 * ((i * stride) % 61)));
      for (const item of items.filter((_, i) => i % 5 === 0)) {
        item.dueAt = 2 * start + 625 - item.dueAt;
        watchdog.schedule(item);
      }
      for (const item of items.filter((_, i) => i % 3 === 1)) watchdog.remove(item);
      const left = items.filter((_, i) => i % 3 !== 1).map(({ dueAt }) => [dueAt, dueAt]);
      expect(watchdog.all()).toHaveLength(left.length);
      await elapse(700);
      expect(ticks).toEqual(left.sort(([a], [b]) => a - b));
    }
  });

  it('P6: has one timer, and none once its last item has left', async () => {
    const { watchdog, add } = watching();
    const [first, second] = [add(20), add(10)];
    watchdog.remove(first);
    watchdog.remove(first);
    expect([watchdog.all(), watchdog.hasTimer, countTimers()]).toEqual([[second], true, 1]);
    watchdog.remove(second);
    expect([watchdog.all(), watchdog.hasTimer, countTimers()]).toEqual([[], false, 0]);
  });

  it('ticks an item that is due much later only then', async () => {
    const { ticks, add } = watching();
    add(60_000);
    await elapse(60_000);
    expect(ticks).toEqual([[60_000, 60_000]]);
  });

  it('is not put off by an item that is due later', async () => {
    const { ticks, add } = watching();
    for (const dueAt of [10, 50, 5, 70]) add(dueAt);
    await elapse(20);
    expect(ticks.map(([, time]) => time)).toEqual([5, 10]);
  });

  it('takes an item back after it has left', async () => {
    const { watchdog, ticks, add } = watching();
    const item = add(10);
    watchdog.remove(item);
    watchdog.schedule(item);
    await elapse(20);
    expect(ticks).toEqual([[10, 10]]);
  });

  const sizesOfTurns = async (costOfTick) => {
    const { ticks, add } = watching(() => blockEventLoop(costOfTick));
    for (let i = 0; i < 600; i++) add(performance.now() + 10);
    await elapse(2000);
    const times = ticks.map(([, time]) => time);
    return [...new Set(times)].map((turn) => times.filter((time) => time === turn).length);
  };

  it('lets the event loop turn after 256 ticks, but only once they have taken 3 ms', async () => {
    expect(await sizesOfTurns(0)).toEqual([600]);
    expect(await sizesOfTurns(3 / 512)).toEqual([512, 88]);
    expect(await sizesOfTurns(1)).toEqual([256, 256, 88]);
  });
});

describe('the index of leases', () => {
  function indexing() {
    const all = new Set();
    const counts = { builds: 0 };
    const index = new LeaseIndex(() => (counts.builds++, [...all] as never[]));
    const add = (name) => {
      const lease = { ref: { name } };
      all.add(lease);
      index.add(lease as never);
      return lease;
    };
    return { index, counts, add, remove: (lease) => (all.delete(lease), index.delete(lease as never)) };
  }

  it('finds leases by name, whether they began before or after its first use', () => {
    const { index, add, remove, counts } = indexing();
    remove(add('early'));
    const [first, other] = [add('a'), add('b')];
    expect(counts.builds).toBe(0);
    expect(index.on('a').size).toBe(1);
    const second = add('a');
    expect(index.on('a').size).toBe(2);
    remove(first);
    expect([...index.on('a')][0]).toBe(second);
    remove(second);
    expect([index.on('a'), [...index.on('b')], counts.builds]).toEqual([undefined, [other], 1]);
  });

  it('is dropped when it is empty, so that later leases cost it nothing', () => {
    const { index, add, remove, counts } = indexing();
    const lease = add('a');
    index.on('a');
    remove(lease);
    expect([index.on('a'), counts.builds]).toEqual([undefined, 2]);
  });
});
