import { ClientClosedError, RedisRefusedError, RedisUnavailableError } from '../../lib/core/contract/errors.js';
import { virtualTest as it } from '../support/virtual-time.mjs';
import { elapse, failureOf } from '../support/wait.mjs';
import { newCore } from './core.js';

/** A list whose server runs `onGranted` as it grants the last name, and so just before the leases are restarted. */
function listThat(core, onGranted) {
  const last = core.ref('b');
  const newClaim = () => {
    const claim = last.source.newClaim();
    const attempt = (...args) => {
      const answer = claim.attempt(...args);
      onGranted(claim);
      return answer;
    };
    return Object.create(claim, { attempt: { value: attempt } });
  };
  return ['a', { ...last, source: Object.create(last.source, { newClaim: { value: newClaim } }) }];
}

const listInOutage = (core, ms = Infinity) =>
  listThat(core, () => {
    core.server.beginOutage();
    setTimeout(() => core.server.endOutage(), ms);
  });

const never = () => Promise.reject(new Error('The body ran'));

for (const options of [{ holdAtLeast: 8000 }, { leaseTime: 8000 }]) {
  describe(`the last step of taking a list with ${Object.keys(options)}`, () => {
    it('rides out an outage, and counts from its end', async () => {
      const core = newCore();
      const handle = await core.lock(listInOutage(core, 4000), options);
      expect(performance.now()).toBeGreaterThanOrEqual(4000);
      expect(performance.now()).toBeLessThanOrEqual(4250);
      if (options.holdAtLeast) await handle.unlock();
      await elapse(7900);
      expect([core.isLocked('a'), core.isLocked('b')]).toEqual([true, true]);
    });

    it('P8: gives up at its waitTime or outageTimeout, and no sooner', async () => {
      for (const [waitTime, limit] of [
        [0, 0],
        [1100, 1100],
        [Infinity, 3100],
      ]) {
        const core = newCore({ outageTimeout: 3100 });
        const start = performance.now();
        const error = await failureOf(core.withLock(listInOutage(core), never, { ...options, waitTime }));
        expect(error).toBeInstanceOf(RedisUnavailableError);
        expect(performance.now() - start).toBe(limit);
      }
    });

    it('does not wait when Redis says no', async () => {
      const core = newCore();
      const refusal = new RedisRefusedError('NOPERM');
      const list = listThat(core, (claim) => (claim.renew = () => Promise.reject(refusal)));
      expect(await failureOf(core.withLock(list, never, options))).toBe(refusal);
      expect(performance.now()).toBe(0);
    });

    it('P3: ends on an abort, in an outage or not', async () => {
      const core = newCore();
      const controller = new AbortController();
      const list = listThat(core, (claim) => (claim.renew = () => (controller.abort(), true)));
      const error = await failureOf(core.withLock(list, never, { ...options, signal: controller.signal }));
      expect(error).toBe(controller.signal.reason);
      expect([core.isLocked('a'), core.isLocked('b')]).toEqual([false, false]);

      const signal = AbortSignal.timeout(600);
      expect(await failureOf(core.withLock(listInOutage(core), never, { ...options, signal }))).toBe(signal.reason);
      expect(performance.now()).toBeLessThan(1000);
    });

    it('P10: ends when its client closes', async () => {
      const core = newCore({ shutdownTimeout: 10_000 });
      const call = failureOf(core.withLock(listInOutage(core), never, options));
      await elapse(600);
      await core.coordinator.close();
      expect(await call).toBeInstanceOf(ClientClosedError);
      expect(performance.now()).toBeLessThan(1000);
    });
  });
}
