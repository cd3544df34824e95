import { context } from '../../../lib/core/base/context.js';
import { WaitGroup } from '../../../lib/core/base/wait-group.js';
import { LockLostError } from '../../../lib/core/contract/errors.js';
import { Lease } from '../../../lib/core/leasing/lease.js';
import { countTimers, virtualTest as it } from '../../support/virtual-time.mjs';
import { blockEventLoop, elapse, failureOf, nextTurn } from '../../support/wait.mjs';
import { grantOf, outage, released, scriptedClaim } from '../claims.js';
import { eventsDuring, hasWork, newCore, optionsOf } from '../core.js';

/** It is renewed every 1600 ms, and trusted for 4320. */
const LEASE = 4800;
const USABLE = 4320;

const RENEWS = { renew: () => true };

/** A lease whose caller may still be waiting for other locks. */
function provisional({ options = {}, settings = {}, answers = {}, ref = {}, traits = {}, ...granted } = {}) {
  const { coordinator, warnings } = newCore({ lockWatchdogTimeout: LEASE, ...settings });
  const claim = Object.assign(scriptedClaim(answers), traits);
  const grant = grantOf(claim, granted);
  const request = { options: optionsOf(options), since: 0, deadline: Infinity };
  const lease = new Lease(coordinator, { name: 'a', kind: 'plain', ...ref }, grant as never, request);
  const lostAt = [];
  lease.listen(() => lostAt.push(performance.now()));
  return { lease, claim, sent: claim.sent, queue: grant.queue, coordinator, warnings, lostAt };
}

function held(given = {}) {
  const made = provisional(given);
  made.lease.start(performance.now());
  return made;
}

const timesOf = (requests) => requests.map(({ at }) => at);

describe('how long a lease is trusted', () => {
  it('P2: counts from when the grant was asked for, less a tenth', async () => {
    await elapse(500);
    const { lostAt, lease, warnings } = held({ sentAt: 100 });
    await elapse(LEASE);
    expect(lostAt).toEqual([100 + USABLE]);
    expect(lease.loss).toBeInstanceOf(LockLostError);
    expect(lease.loss.lockName).toBe('a');
    expect(warnings).toEqual([expect.stringMatching(/^Lost "a": no renewal was confirmed in time/)]);
  });

  it('P2: keeps a margin of at most a second', async () => {
    const { lostAt } = held({ options: { leaseTime: 60_000 } });
    await elapse(60_000);
    expect(lostAt).toEqual([59_000]);
  });

  it("P2: writes off its claim's drift, from the grant and from a renewal", async () => {
    const [granted, renewed] = [held({ traits: { drift: 0.25 } }), held({ traits: { drift: 0.25 } })];
    await elapse(1600);
    await renewed.sent.renew[0].answer(true);
    await elapse(LEASE);
    expect([granted.lostAt, renewed.lostAt]).toEqual([[USABLE - 1200], [1600 + USABLE - 1200]]);
  });

  it('P2: counts a renewal from when it was sent, however late its reply', async () => {
    const { sent, lostAt } = held();
    await elapse(1600 + LEASE / 5);
    await sent.renew[0].answer(true);
    await elapse(2 * LEASE);
    expect(lostAt).toEqual([1600 + USABLE]);
  });

  it('is not shortened by a reply that comes out of order', async () => {
    const { sent, lostAt } = held();
    await elapse(3300);
    await sent.renew[1].answer(true);
    await sent.renew[0].answer(true);
    await elapse(LEASE);
    expect(lostAt).toEqual([3200 + USABLE]);
  });

  it('P2: goes by the clock when timers are late', async () => {
    const { lease } = held();
    blockEventLoop(USABLE - 1);
    expect(lease.check()).toBeUndefined();
    blockEventLoop(1);
    expect(lease.check()).toBeInstanceOf(LockLostError);
  });

  it('P2: is not revived by a reply that comes after its end, even if no timer has rung', async () => {
    const { lease, sent } = held();
    await elapse(1600);
    blockEventLoop(USABLE - 1600);
    await sent.renew[0].answer(true);
    expect(lease.check()).toBeInstanceOf(LockLostError);
    await elapse(LEASE);
    expect(sent.renew).toHaveLength(1);
  });

  it('P2: lets a leaseTime run out unrenewed, with no warning', async () => {
    const { lease, sent, lostAt, warnings } = held({ options: { leaseTime: 1000 } });
    await elapse(2000);
    expect([lostAt, sent.renew, warnings]).toEqual([[900], [], []]);
    expect(lease.loss.message).toMatch(/leaseTime ran out/);
  });

  it('renews a leaseTime while its caller waits for other locks, and ignores maxHoldTime', async () => {
    const { lease, sent } = provisional({ options: { leaseTime: 480, maxHoldTime: 10 }, answers: RENEWS });
    await elapse(500);
    expect([timesOf(sent.renew), lease.check(), lease.isProvisional]).toEqual([[160, 320, 480], undefined, true]);
    lease.start(500);
    expect([lease.isProvisional, lease.hasEnded, lease.heldSince]).toEqual([false, false, 500]);
  });

  it('P2: stays lost when its caller gets the other locks', async () => {
    const { lease } = provisional();
    await elapse(LEASE);
    lease.start(performance.now());
    expect([lease.hasEnded, countTimers()]).toEqual([true, 0]);
  });

  it('is trusted for a holdAtLeast that is longer', async () => {
    const { lostAt, sent } = held({ options: { holdAtLeast: 20_000 } });
    await elapse(20_000);
    expect([lostAt, sent.renew[0].args]).toEqual([[19_000], [LEASE]]);
  });
});

describe('renewal', () => {
  it('goes out every third of the lease', async () => {
    const { lease, sent } = held({ answers: { renew: async () => true } });
    await elapse(7000);
    expect([timesOf(sent.renew), lease.check()]).toEqual([[1600, 3200, 4800, 6400], undefined]);
  });

  it('brings leases that began at about the same time into step', async () => {
    await elapse(250);
    const leases = [200, 250, 199].map((sentAt) => held({ sentAt }));
    await elapse(1600);
    expect(leases.map(({ sent }) => timesOf(sent.renew))).toEqual([[1800], [1800], [1700]]);
  });

  it('P2: tells the holder as soon as the lock is found gone', async () => {
    const { lease, lostAt, sent } = held({ answers: { renew: () => false } });
    await elapse(LEASE);
    expect([lostAt, sent.renew.length]).toEqual([[1600], 1]);
    expect(lease.loss.message).toMatch(/gone from Redis/);
  });

  it('P6: is tried again after a twelfth of the lease, and within 250 ms', async () => {
    const answers = { renew: () => Promise.reject(outage()) };
    const [long, short] = [held({ answers }), held({ answers, options: { watchdogTimeout: 1200 } })];
    await elapse(2200);
    expect(timesOf(long.sent.renew)).toEqual([1600, 1850, 2100]);
    expect(timesOf(short.sent.renew)).toEqual([400, 500, 600, 700, 800, 900, 1000]);
  });

  it('is not put off by a failure that comes just before the next is due', async () => {
    const { sent } = held();
    await elapse(3100);
    await sent.renew[0].fail(outage());
    await elapse(300);
    expect(timesOf(sent.renew)).toEqual([1600, 3200]);
  });

  it('reports a failure, and gives the latest as the cause of a loss', async () => {
    const { lease, sent } = held({ options: { label: 'Job.run' } });
    const error = outage();
    await elapse(1600);
    const events = await eventsDuring('renewalFailed', () => sent.renew[0].fail(error));
    expect(events).toEqual([{ name: 'a', kind: 'plain', connection: 'main', label: 'Job.run', error }]);
    await elapse(LEASE);
    expect(lease.loss.cause).toBe(error);
  });

  it('P6: does not begin again when a request is answered after the release', async () => {
    const { lease, sent, lostAt } = held({ answers: { release: async () => released() } });
    await elapse(3300);
    await lease.release();
    await sent.renew[0].answer(false);
    expect(await eventsDuring('renewalFailed', () => sent.renew[1].fail(outage()))).toEqual([]);
    expect(countTimers()).toBe(0);
    await elapse(LEASE);
    expect([lease.check(), lostAt]).toEqual([undefined, []]);
  });
});

describe('maxHoldTime', () => {
  it('ends the hold and its renewal, counting from when the caller had all its locks', async () => {
    const { lease, lostAt, sent } = provisional({ options: { maxHoldTime: 2000 }, answers: RENEWS });
    await elapse(100);
    lease.start(100);
    await elapse(LEASE);
    expect([lostAt, timesOf(sent.renew)]).toEqual([[2100], [1600]]);
    expect(lease.loss.message).toMatch(/held for its maxHoldTime/);
  });

  it("is the module's unless the call has its own, or a leaseTime", async () => {
    const calls = [{}, { maxHoldTime: 70 }, { leaseTime: 1000 }, { leaseTime: 1000, maxHoldTime: 70 }];
    const leases = calls.map((options) => held({ options, settings: { maxHoldTime: 50 } }));
    await elapse(1000);
    expect(leases.map(({ lostAt }) => lostAt)).toEqual([[50], [70], [900], [70]]);
  });
});

describe('a request on a held lease', () => {
  it('extend: moves the end of a leaseTime, and never back', async () => {
    const { lease, sent, lostAt } = held({ options: { leaseTime: 1000 }, answers: RENEWS });
    await elapse(500);
    await lease.extend(5000);
    await lease.extend(10);
    await elapse(6000);
    expect([lostAt, sent.renew.map(({ args }) => args)]).toEqual([[5000], [[5000], [10]]]);
  });

  it('extend: rejects with the loss, and asks nothing once that is known', async () => {
    const { lease, sent } = held({ answers: { renew: async () => false } });
    expect(await failureOf(lease.extend(100))).toBe(lease.loss);
    expect(await failureOf(lease.extend(100))).toBe(lease.loss);
    expect(sent.renew).toHaveLength(1);
  });

  it('verify: adds no time, and changes nothing if Redis does not answer', async () => {
    const replies = [true, Promise.resolve(true)];
    const renew = () => replies.shift() ?? Promise.reject(outage());
    const { lease, sent, lostAt } = held({ options: { leaseTime: 1000 }, answers: { renew } });
    await elapse(500);
    for (let i = 0; i < 3; i++) await lease.verify();
    await elapse(1000);
    await lease.verify();
    expect([lostAt, sent.renew.map(({ args }) => args)]).toEqual([[900], [[0], [0], [0]]]);
  });

  it('verify: finds a lock gone', async () => {
    const { lease } = held({ answers: { renew: async () => false } });
    await lease.verify();
    expect(lease.loss.message).toMatch(/gone from Redis/);
  });

  it('downgrade: loses the hold only if Redis says that it is gone', async () => {
    const replies = [async () => true, () => Promise.reject(outage()), async () => false];
    const leases = replies.map((downgrade) => held({ answers: { downgrade } }).lease);
    leases.push(held({ traits: { downgrade: undefined } }).lease);
    await Promise.all(leases.map((lease) => lease.downgrade()));
    expect(leases.map(({ hasEnded }) => hasEnded)).toEqual([false, false, true, false]);
  });

  it('downgrade: lets no reader in within holdAtLeast', async () => {
    const { lease, sent } = held({ options: { holdAtLeast: 100 }, answers: { downgrade: async () => true } });
    await lease.downgrade();
    await elapse(100);
    await lease.downgrade();
    expect(timesOf(sent.downgrade)).toEqual([100]);
  });
});

describe('a loss', () => {
  it('is told once to listeners, subscribers and the log, outside the scope that noticed it', async () => {
    const { lease, warnings, queue, coordinator } = held({ options: { label: 'Job.run' } });
    const heard = [];
    lease.listen((loss) => heard.push([loss, context.getStore()]));
    lease.listen(() => heard.push('stopped'))();
    expect([coordinator.leasesOn('a').length, hasWork(coordinator.work)]).toEqual([1, true]);
    const events = await eventsDuring('lost', () => {
      context.run({}, () => lease.lose('it broke'));
      lease.lose('it broke again');
    });
    expect(heard).toEqual([[lease.loss, undefined]]);
    expect(events).toEqual([{ name: 'a', kind: 'plain', connection: 'main', label: 'Job.run', error: lease.loss }]);
    expect([warnings, queue.vacated]).toEqual([['Lost "a" in "Job.run": it broke.'], [undefined]]);
    expect([coordinator.leasesOn('a'), hasWork(coordinator.work), countTimers()]).toEqual([[], false, 0]);
  });

  it('takes the lease off its name, and leaves the others on it', async () => {
    const { lease, coordinator } = held();
    coordinator.leasesOn('a');
    const second = new Lease(coordinator, lease.ref, grantOf(scriptedClaim()) as never, lease.request);
    expect(coordinator.leasesOn('a').length).toBe(2);
    lease.lose('it broke');
    expect(coordinator.leasesOn('a').map((each) => each === second)).toEqual([true]);
  });

  it('needs no listener', async () => {
    const { coordinator } = newCore();
    const request = { options: optionsOf(), since: 0, deadline: Infinity };
    const lease = new Lease(coordinator, { name: 'a', kind: 'plain' }, grantOf(scriptedClaim()) as never, request);
    lease.lose('it broke');
    expect(lease.check()).toBeInstanceOf(LockLostError);
  });

  it('or being overtaken, ends its keeping others out', async () => {
    const [lost, overtaken] = [held(), held({ traits: { isOvertaken: true } })];
    expect([lost.lease.keepsOthersOut, overtaken.lease.keepsOthersOut]).toEqual([true, false]);
    lost.lease.lose('it broke');
    expect(lost.lease.keepsOthersOut).toBe(false);
  });
});

describe('a release', () => {
  it('P6, P10: stops renewal at once, and counts as work until it is answered', async () => {
    const { lease, sent, queue, coordinator, warnings } = held({ next: 'stranger' });
    coordinator.leasesOn('a');
    const releasing = lease.release();
    expect([countTimers(), coordinator.leasesOn('a'), sent.release[0].args]).toEqual([0, [], [0, true]]);
    expect([queue.vacated, hasWork(coordinator.work)]).toEqual([[], true]);
    await sent.release[0].answer(released());
    expect([await releasing, warnings]).toEqual([undefined, []]);
    expect([queue.vacated, hasWork(coordinator.work)]).toEqual([[released()], false]);
  });

  it('P10: is counted with its lock, if that spans several clients', async () => {
    const work = new WaitGroup();
    const { coordinator } = held({ ref: { work } });
    expect([hasWork(work), hasWork(coordinator.work)]).toEqual([true, false]);
  });

  it('leaves what remains of holdAtLeast, rounded up', async () => {
    const [early, late] = [1000, 200].map((holdAtLeast) => held({ options: { holdAtLeast } }));
    blockEventLoop(300.5);
    for (const { lease } of [early, late]) void lease.release();
    expect([early.sent.release[0].args[0], late.sent.release[0].args[0]]).toEqual([700, 0]);
  });

  it('P4: reports a lock that had vanished', async () => {
    const { lease, lostAt } = held({ answers: { release: async () => released(false) } });
    expect((await lease.release()).message).toMatch(/gone from Redis/);
    expect(lostAt).toEqual([0]);
  });

  it('P4: only warns if the key may have expired while it was on the way', async () => {
    const { lease, sent, warnings } = held();
    const releasing = lease.release();
    await elapse(USABLE);
    await sent.release[0].answer(released(false));
    expect([await releasing, warnings]).toEqual([undefined, ['"a" expired while its release was on the way.']]);
  });

  it('P5: does not take the expiry for a loss when a renewal that was on the way is refused too', async () => {
    const { lease, sent } = held();
    await elapse(1600);
    const releasing = lease.release();
    await elapse(LEASE - 1600);
    await sent.renew[0].answer(false);
    await sent.release[0].answer(released(false));
    expect(await releasing).toBeUndefined();
  });

  it('P4: only warns if it fails, and is tried once more', async () => {
    const { lease, sent, warnings, queue, coordinator } = held({ options: { holdAtLeast: 500 } });
    const releasing = lease.release();
    await sent.release[0].fail(outage());
    expect([await releasing, queue.vacated]).toEqual([undefined, [undefined]]);
    expect(warnings).toEqual(['Could not release "a", so it will expire: Redis is down']);
    expect([sent.release[1].args[0], hasWork(coordinator.work)]).toEqual([500, true]);
    await sent.release[1].fail(outage());
    expect(hasWork(coordinator.work)).toBe(false);
  });

  it('P2, P4: reads the clock, gives the loss at once, and still frees the key', async () => {
    const { lease, sent, queue, coordinator } = held({ next: 'heir' });
    blockEventLoop(USABLE);
    expect(await lease.release()).toBeInstanceOf(LockLostError);
    expect([sent.release.length, queue.handOffs, queue.vacated.length]).toEqual([1, 0, 1]);
    expect(hasWork(coordinator.work)).toBe(true);
  });

  it('P10: sends nothing for a hold that outlasted its client', async () => {
    const { lease, sent, coordinator } = held();
    await coordinator.close();
    expect([(await lease.release()).code, sent.release]).toEqual(['LOCK_LOST', []]);
  });

  it('runs the step that was put in its place, and hands nothing on', async () => {
    const { lease, claim, sent, queue } = held({ next: 'heir', token: 7, traits: { storedId: 'id' } });
    const given = [];
    lease.endWith(async (own) => (given.push(own), released()));
    await lease.release();
    expect([given, sent.release, queue.handOffs]).toEqual([[claim], [], 0]);
    expect([lease.token, lease.storedId]).toEqual([7, 'id']);
  });
});

describe('a hand-off', () => {
  const answers = { ...RENEWS, release: async () => released() };

  it('sends nothing, and goes on renewing for the next caller', async () => {
    const { lease, sent, queue } = held({ next: 'heir', answers, options: { maxHoldTime: 100 } });
    expect(await lease.release()).toBeUndefined();
    await elapse(2 * LEASE);
    expect([queue.handOffs, sent.release, lease.isProvisional, lease.check()]).toEqual([1, [], true, undefined]);
  });

  it('is not made of a lease that is special or was extended', async () => {
    const [fixed, extended] = [{ leaseTime: 500 }, {}].map((options) => held({ next: 'heir', answers, options }));
    await extended.lease.extend(60_000);
    await Promise.all([fixed.lease.release(), extended.lease.release()]);
    expect([fixed.queue.handOffs, extended.queue.handOffs]).toEqual([0, 0]);
  });

  it('is not made after a failed renewal, until another has succeeded', async () => {
    const [doubtful, recovered] = [held({ next: 'heir' }), held({ next: 'heir' })];
    await elapse(1600);
    for (const { sent } of [doubtful, recovered]) await sent.renew[0].fail(outage());
    await elapse(250);
    await recovered.sent.renew[1].answer(true);
    for (const { lease } of [doubtful, recovered]) void lease.release();
    await nextTurn();
    expect([doubtful.queue.handOffs, doubtful.sent.release.length]).toEqual([0, 1]);
    expect([recovered.queue.handOffs, recovered.sent.release.length]).toEqual([1, 0]);
  });
});
