// A peer is one side of a test: this code, a release or Java. All of them offer the same objects.
import { gate, times, until } from '../support/wait.mjs';

/**
 * The peer for a client of either build. `stopPolling(name)` must leave messages as the only thing that can wake
 * the name's waiters, and `redis` holds the counter that churning adds to.
 */
export function nodePeer(library, client, { stopPolling, redis }) {
  const locks = new library.LockService(client);

  function run(kind, name, body, options) {
    if (kind === 'permit') return locks.withPermit(name, body, { ...options, permits: 1 });
    if (kind === 'multi') return locks.withLock([name, `${name}-b`], body, options);
    if (kind !== 'semaphore') return locks.withLock(name, body, { ...options, kind });
    const semaphore = client.getSemaphore(name);
    return semaphore.acquire(options).then(() => body().finally(() => semaphore.release()));
  }

  return {
    /** Takes one kind of thing: `take(waitTime)` says whether it got it, and `give()` returns it. */
    party(kind, name, options = {}) {
      let finish, running;
      return {
        take: (waitTime) =>
          new Promise((resolve, reject) => {
            finish = gate();
            running = run(kind, name, () => (resolve(true), finish.opened), { ...options, waitTime });
            running.catch((error) => (error.code === 'LOCK_BUSY' ? resolve(false) : reject(error)));
          }),
        give: () => (finish.open(), running),
        untilAsleep: () => stopPolling(name),
      };
    },

    latch(name) {
      const latch = client.getCountDownLatch(name);
      return {
        trySetCount: (count) => latch.trySetCount(count),
        countDown: () => latch.countDown(),
        await: (waitTime) => latch.await({ waitTime }),
        untilAsleep: () => stopPolling(name),
      };
    },

    fenced: (name) => ({ nextToken: () => client.getFencedLock(name).withLock(({ token }) => token) }),

    forcer: (name) => client.getLock(name),

    /** Callers add to a counter under the lock, as fast as they can, until `stop()` says how often they did. */
    churn(kind, name, callers) {
      const key = `${name}-value`;
      const add = async () => (kind === 'read' ? redis.incr(key) : redis.set(key, Number(await redis.get(key)) + 1));
      let [isRunning, count] = [true, 0];
      const done = times(callers, async () => {
        for (; isRunning; count++) await run(kind, name, add);
      });
      return {
        async stop() {
          isRunning = false;
          await done;
          return count;
        },
      };
    },

    /** `get` loads `value` at once if it must. `begin` resolves once a load is running, and `finish` ends it. */
    flight(name, options) {
      const get = (load) => locks.singleFlight(name, load, options);
      let finish, running;
      return {
        get: (value) => get(() => value),
        begin: () => new Promise((began) => (running = get(() => (began(), (finish = gate()).opened)))),
        finish: (value) => (finish.open(value), running),
        fail: () => (finish.open(Promise.reject(new Error('The load failed.'))), running.catch(() => undefined)),
        forget: () => locks.forget(name),
        untilAsleep: () => stopPolling(name),
      };
    },

    tickets: (name) => ({
      async detach(kind) {
        const handle = await locks.lock(name, { kind, label: 'editor' });
        return { ticket: await locks.detach(handle, 600_000), token: handle.token ?? null };
      },
      /** Resumes and releases. Gives the token, or the error's code. */
      redeem: (ticket) =>
        locks.resume(ticket).then(
          (handle) => handle.unlock().then(() => handle.token ?? null),
          (error) => error.code,
        ),
    }),

    candidate(name) {
      let token;
      const election = locks.elect(name, (handle) => void (token = handle.token));
      return {
        isLeader: () => election.isLeader,
        untilElected: () => until(() => token),
        leader: () => election.leader(),
        stop: () => election.stop(),
        pid: () => process.pid,
      };
    },

    /** Holds one name, and after `go` waits for another under it. `untilReported` gives the names in the cycle. */
    deadlocker(held, wanted) {
      const [holding, go, reported] = [gate(), gate(), gate()];
      const stop = library.onLockEvent('deadlock', ({ cycle }) => {
        const names = cycle.map(({ name }) => name).sort();
        if (names.includes(held)) reported.open(names);
      });
      const body = () => (holding.open(), go.opened.then(() => locks.withLock(wanted, () => undefined)));
      locks.withLock(held, body).then(stop, stop);
      return { untilHolding: () => holding.opened, go: () => go.open(), untilReported: () => reported.opened };
    },

    /** What Java has no use for here: the client's own objects, such as `object('getSemaphore', name)`. */
    object: (getter, name) => client[getter](name),
  };
}
