import { clearInterval, setImmediate, setInterval } from 'node:timers';
import { runBlank } from '../core/base/blank-context.js';
import { shared } from '../core/base/shared.js';
import { messageOf } from '../core/base/text.js';
import type { Store } from '../core/contract/store.js';
import type { Coordinator } from '../core/session/coordinator.js';
import { activityOf, snapshotOf } from './activity.js';
import { Detector } from './deadlock/detector.js';
import { linksOf } from './deadlock/local-links.js';
import { Publisher } from './publisher.js';
import type { Activity } from './records.js';
import { Sampler } from './sampler.js';
import type { LockSnapshot } from './snapshot.js';

/** A deadlock is reported about six rounds after its last wait has become long. */
const PERIOD = 400;
const SHORTEST_PERIOD = 100;

/** Weak, so that a client that is dropped without being closed, as in a unit test, can be collected. */
const monitors = shared('monitors.1', () => new Set<WeakRef<{ snapshot(): LockSnapshot }>>());

/** One for each open client in the process. */
export function allSnapshots(): LockSnapshot[] {
  return [...monitors].flatMap((monitor) => monitor.deref()?.snapshot() ?? []);
}

/** Looks over a client's holds and waits a few times a second, so that taking a lock does no work for it. */
export class Monitor {
  private readonly sampler: Sampler;
  private readonly activity: Publisher<Activity>;
  private readonly detector: Detector;
  private readonly stopTimer: () => void;
  private isLooking = false;

  constructor(
    private readonly coordinator: Coordinator,
    store: Store,
  ) {
    // Posts expire within a lease, so a short lease needs more rounds.
    const period = Math.max(Math.min(PERIOD, coordinator.settings.lockWatchdogTimeout / 3), SHORTEST_PERIOD);
    this.sampler = new Sampler(coordinator);
    this.activity = new Publisher(coordinator, store.presence, 'activity', period);
    this.detector = new Detector(coordinator, store, period);
    this.stopTimer = Monitor.start(new WeakRef(this), period);
  }

  snapshot(): LockSnapshot {
    return snapshotOf(this.coordinator);
  }

  /** Sends the withdrawal of its posts, and waits for no answer. Whatever is left expires. */
  async stop(): Promise<void> {
    this.stopTimer();
    const publishers = [this.activity, this.detector.publisher].filter(({ isEmpty }) => !isEmpty);
    for (const publisher of publishers) void publisher.publish(new Map<string, never>());
    if (publishers.length > 0) await new Promise((resolve) => setImmediate(resolve));
  }

  /** The timer is Node's own even in memory, so that it never counts among a test's fake timers. */
  private static start(monitor: WeakRef<Monitor>, period: number): () => void {
    const stop = () => {
      clearInterval(timer);
      monitors.delete(monitor);
    };
    const tick = () => {
      const alive = monitor.deref();
      if (alive) void alive.look();
      else stop();
    };
    const timer = runBlank(() => setInterval(tick, period).unref());
    monitors.add(monitor);
    return stop;
  }

  private async look(): Promise<void> {
    if (this.isLooking) return;
    this.isLooking = true;
    try {
      const sample = await this.sampler.take();
      const links = await linksOf(sample);
      // A client that has begun to close withdraws its posts, and they must stay so.
      if (this.coordinator.closed) return;
      await Promise.all([this.activity.publish(activityOf(sample)), this.detector.check(links)]);
    } catch (error) {
      this.coordinator.log.warnOnce('monitor', `Could not look for deadlocks: ${messageOf(error)}`);
    }
    this.isLooking = false;
  }
}
