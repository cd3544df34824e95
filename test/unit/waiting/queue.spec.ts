import { virtualTest as it } from '../../support/virtual-time.mjs';
import { blockEventLoop, elapse, failureOf, until } from '../../support/wait.mjs';
import { granted, refused, scriptedClaim, UNCONFIRMED } from '../claims.js';
import { newCore, optionsOf } from '../core.js';

/** One caller whose attempts the test answers. */
function waiting(waitTime = 100) {
  const claim = scriptedClaim({ abandon: () => Promise.resolve() });
  const waiter = { attempts: claim.sent.attempt, wake: undefined, outcome: undefined };
  const watch = (wake) => ((waiter.wake = wake), () => undefined);
  const ref = { name: 'a', kind: 'plain', source: { newClaim: () => ({ ...claim, watch }) } };
  const request = { options: optionsOf({ waitTime }), since: 0, deadline: waitTime };
  waiter.outcome = newCore().coordinator.enqueue(ref as never, request).outcome;
  return waiter;
}

describe('a wait queue', () => {
  it("makes a last try, which may use its turn, if it is woken before its deadline's timer has rung", async () => {
    const waiter = waiting();
    await waiter.attempts[0].answer(refused());
    blockEventLoop(101);
    waiter.wake('message');
    expect(waiter.attempts.map(({ args }) => args.slice(1))).toEqual([
      [true, false],
      [false, true],
    ]);
    await waiter.attempts[1].answer(refused());
  });

  it('P8: is not busy because of its own grant, which it is handing back', async () => {
    const waiter = waiting(500);
    const failure = failureOf(waiter.outcome);
    await waiter.attempts[0].answer(UNCONFIRMED);
    await (await until(() => waiter.attempts[1])).answer(refused());
    expect(await failure).toMatchObject({ code: 'REDIS_UNAVAILABLE' });
  });
});

describe('a hold that was lost to its maxHoldTime', () => {
  it('P6: is released when its body ends, though its client is closing by then', async () => {
    const core = newCore({ shutdownTimeout: 5000 });
    const [lost, other] = [await core.lock('a', { maxHoldTime: 50 }), await core.lock('b')];
    const closing = core.coordinator.close();
    await elapse(100);
    await lost.end();
    expect(core.isLocked('a')).toBe(false);
    await Promise.all([other.end(), closing]);
  });
});

describe('a grant with only a moment of its lease left', () => {
  it('P3: is handed back', async () => {
    const waiter = waiting(Infinity);
    // The lease of 30 s can be trusted for 29.
    await elapse(28_990);
    const failure = failureOf(waiter.outcome);
    await waiter.attempts[0].answer(granted());
    expect((await failure).message).toContain('was granted and handed back');
  });
});
