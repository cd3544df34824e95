import { redLock as getRedLock } from '../../../lib/client/composite.js';
import { LockObject } from '../../../lib/client/lock-object.js';
import { WaitGroup } from '../../../lib/core/base/wait-group.js';
import { QuorumLock } from '../../../lib/core/leasing/quorum.js';
import { fakeableClock } from '../../../lib/testing/memory-clock.js';
import { countTimers, virtualTest as it } from '../../support/virtual-time.mjs';
import { abortOf, elapse, failureOf } from '../../support/wait.mjs';
import { granted, openRequest, outage, refused, released, scriptedClaim, unanswered, UNCONFIRMED } from '../claims.js';
import { hasWork, isPending, newCore } from '../core.js';

const SILENT = Symbol('silent');

/** One server of a red lock, which lists its claims and who is waiting to hear from it. */
function newServer() {
  const server = { claims: [], watchers: new Set<(cause) => void>(), retries: new Set<() => void>(), questions: [] };
  const subscribe = (listeners) => (listener) => (listeners.add(listener), () => listeners.delete(listener));
  const ask = () => server.questions[server.questions.push(openRequest()) - 1].reply;
  const newClaim = () => {
    const claim = { ...scriptedClaim(), watch: subscribe(server.watchers), whenReachable: subscribe(server.retries) };
    server.claims.push(claim);
    return claim;
  };
  return { ...server, newClaim, inspect: ask, forceUnlock: ask };
}

/** Answers one request of each server, in order. */
async function answerAll(requests, answers) {
  for (const [i, answer] of answers.entries()) {
    if (answer !== SILENT) await (answer instanceof Error ? requests[i].fail(answer) : requests[i].answer(answer));
  }
}

function redLock(count = 3) {
  const servers = Array.from({ length: count }, newServer);
  const works = servers.map(() => new WaitGroup());
  const lock = new QuorumLock(servers as never, works, fakeableClock);
  const claim = lock.newClaim();
  const members = () => servers.map(({ claims }) => claims.at(-1));
  const latest = (operation) => members().map(({ sent }) => sent[operation].at(-1));
  /** Resolves, once the servers have answered, to a wrapper of the outcome, since that may still be open. */
  const conduct = async (outcome, requests, answers) => {
    outcome.catch(() => undefined);
    await answerAll(requests, answers);
    return { outcome };
  };
  const begin = (...answers) => conduct(claim.attempt(1000, true), latest('attempt'), answers);
  return {
    servers,
    works,
    claim,
    members,
    latest,
    begin,
    attempt: async (...answers) => (await begin(...answers)).outcome,
    send: async (operation, ...answers) => (await conduct(claim[operation](700), latest(operation), answers)).outcome,
    async ask(question, ...answers) {
      const outcome = lock[question]();
      const requests = servers.map(({ questions }) => questions.at(-1));
      return (await conduct(outcome, requests, answers)).outcome;
    },
  };
}

async function heldRedLock(count = 3) {
  const red = redLock(count);
  await red.attempt(...Array(count).fill(granted()));
  return red;
}

describe('an attempt on a red lock', () => {
  it('P1: is granted by more than half, and waits for no more', async () => {
    for (const [count, majority] of [
      [1, 1],
      [3, 2],
      [4, 3],
      [5, 3],
    ]) {
      const { begin, latest } = redLock(count);
      const { outcome } = await begin(...Array(majority - 1).fill(granted()));
      expect(await isPending(outcome)).toBe(true);
      await latest('attempt')[count - 1].answer(granted());
      expect(await outcome).toMatchObject(granted());
      expect(latest('attempt').map(({ args }) => args)).toEqual(Array(count).fill([1000, false]));
    }
  });

  it('P2: counts from the earliest request among the majority', async () => {
    await elapse(100);
    const outcome = await redLock().attempt(
      granted({ sentAt: 130 }),
      granted({ sentAt: 120 }),
      granted({ sentAt: 110 }),
    );
    expect(outcome).toEqual(granted({ sentAt: 120 }));
    const { begin, latest } = redLock();
    const slow = await begin(granted({ sentAt: 130 }));
    await elapse(500);
    await latest('attempt')[1].answer(granted());
    expect(await slow.outcome).toEqual(granted({ sentAt: 100 }));
  });

  it('P2: is trusted for 1% less than a plain lock, for drift', async () => {
    const members = ['x', 'y', 'z'].map((keyspace) => new LockObject([newCore({ keyspace }).ref('a')] as never));
    await abortOf((await getRedLock(members).lock({ leaseTime: 30_000 })).signal);
    expect(performance.now()).toBe(29_000 - 300);
  });

  it('P13: is handed back if a grant of the majority has no replica', async () => {
    expect(await redLock().attempt(granted(), UNCONFIRMED)).toEqual(UNCONFIRMED);
    expect(await redLock().attempt(UNCONFIRMED, granted())).toEqual(UNCONFIRMED);
  });

  it('P8: is refused as soon as a majority cannot be had, with what the first refusal said', async () => {
    const first = refused({ holder: 'first', retryIn: 9000 });
    expect(await redLock().attempt(first, refused())).toEqual(first);
    expect(await redLock(4).attempt(first, refused())).toEqual(first);
    expect(await redLock().attempt(unanswered(), first, refused())).toEqual(first);
    expect(performance.now()).toBe(0);
  });

  it('P8: is an outage if too few can answer, and otherwise fails as a server did', async () => {
    const [down, bad] = [outage(), new Error('bad key')];
    expect(await redLock().attempt(unanswered(down), unanswered())).toEqual(unanswered(down));
    expect((await redLock().attempt(refused(), bad, unanswered(down))).error).toBe(down);
    expect(await failureOf(redLock().attempt(bad, new Error('other')))).toBe(bad);
  });

  it('P6: gives back a minority, and comes back at a random time', async () => {
    const delays = [];
    for (let i = 0; i < 40; i++) {
      const { attempt, latest } = redLock();
      const outcome = await attempt(granted(), unanswered(), refused({ holder: 'rival', retryIn: 9000 }));
      expect([outcome, latest('abandon').every(Boolean)]).toMatchObject([refused({ holder: 'rival' }), true]);
      delays.push(outcome.retryIn);
    }
    expect(delays.filter((delay) => !(delay >= 50 && delay <= 250))).toEqual([]);
    expect(Math.max(...delays) - Math.min(...delays)).toBeGreaterThan(50);
    expect(countTimers()).toBe(0);
  });

  it('P7: backs off from messages too while the vote keeps splitting with no winner', async () => {
    const { attempt } = redLock();
    const backsOff = async (...answers) => {
      const { backOff, retryIn } = await attempt(...answers);
      return backOff > 0 && backOff === retryIn;
    };
    const by = (holder) => refused({ holder });
    const split = [granted(), by('host:1:a:07'), by('host:2:b:07')];
    const won = [granted(), by('host:1:a:07'), by('host:1:a:08')];
    const history = [];
    for (const answers of [split, split, split, won, won, split, split, split.slice(1), split])
      history.push(await backsOff(...answers));
    expect(history).toEqual([false, true, true, false, false, false, true, false, false]);
  });

  it('P8: sees no holder in such a split, so that a caller who runs out of time asks once more', async () => {
    const { claim, latest } = redLock();
    const outcomes = [];
    for (const bid of [[true], [true], [true, true], [false]]) {
      const outcome = claim.attempt(1000, ...bid);
      await answerAll(latest('attempt'), [granted(), refused({ holder: 'a:1' }), refused({ holder: 'b:1' })]);
      outcomes.push((await outcome).is);
    }
    expect(outcomes).toEqual(['refused', 'not-our-turn', 'refused', 'refused']);
  });

  it('waits for a silent server only briefly once the vote is split, and longer each time that is in vain', async () => {
    const { attempt } = redLock();
    const timeOf = async (...answers) => {
      const start = performance.now();
      await attempt(...answers);
      return performance.now() - start;
    };
    await attempt(granted(), refused(), refused());
    await attempt(granted(), refused(), unanswered());
    const waits = [];
    for (let i = 0; i < 6; i++) waits.push(await timeOf(granted(), refused()));
    expect(waits).toEqual([50, 100, 200, 400, 800, 800]);
  });

  it('fails, and gives everything back, if one member is kept out by another', async () => {
    const { begin, members, latest } = redLock();
    const { outcome } = await begin();
    members()[0].storedId = 'ours';
    await answerAll(latest('attempt'), [granted(), refused({ holder: 'rival' }), refused({ holder: 'ours' })]);
    expect((await failureOf(outcome)).message).toMatch(/same key on the same server/);
    expect(latest('abandon').every(Boolean)).toBe(true);
  });

  it('P6: leaves no timer when a split vote is won', async () => {
    expect([await redLock().attempt(granted(), refused(), granted()), countTimers()]).toMatchObject([granted(), 0]);
  });

  it('waits as long as it takes while the vote is not split', async () => {
    for (const answer of [granted(), refused(), unanswered()]) {
      const { outcome } = await redLock().begin(answer);
      await elapse(5000);
      expect(await isPending(outcome)).toBe(true);
    }
  });

  it('P3: takes no notice of a grant that comes after the vote has closed', async () => {
    const { begin, latest } = redLock(5);
    const { outcome } = await begin(granted(), refused());
    const late = latest('attempt').slice(2);
    await outcome;
    await answerAll(late, [granted()]);
    expect([await outcome, countTimers()]).toMatchObject([refused(), 0]);
  });

  it('is withdrawn from every server that can do that', async () => {
    const { claim, members, begin } = redLock();
    claim.withdraw();
    await begin();
    const withdrawn = [];
    for (const i of [0, 2]) members()[i].withdraw = () => withdrawn.push(i);
    claim.withdraw();
    expect(withdrawn).toEqual([0, 2]);
  });
});

describe('a wait for a red lock', () => {
  it('is woken only by news from a majority', () => {
    const { claim, servers } = redLock();
    const causes = [];
    const stop = claim.watch((cause) => causes.push(cause));
    const announce = (i, cause = 'message') => servers[i].watchers.forEach((wake) => wake(cause));
    [0, 0].forEach((i) => announce(i));
    expect(causes).toEqual([]);
    announce(1, 'subscribed');
    announce(2);
    expect(causes).toEqual(['subscribed']);
    stop();
    expect(servers.map(({ watchers }) => watchers.size)).toEqual([0, 0, 0]);
  });

  it('in an outage goes on, once, when any server that failed the latest attempt is back', async () => {
    const { claim, servers, attempt } = redLock();
    const listening = () => servers.map(({ retries }) => retries.size);
    await attempt(unanswered(), unanswered());
    await attempt(granted(), unanswered(), unanswered());
    let retries = 0;
    claim.whenReachable(() => retries++);
    expect(listening()).toEqual([0, 1, 1]);
    servers[2].retries.forEach((retry) => retry());
    expect([retries, listening()]).toEqual([1, [0, 0, 0]]);
  });

  it('can stop waiting for servers, though one cannot say when it is back', async () => {
    const { claim, servers, attempt, members } = redLock();
    await attempt(unanswered(), unanswered());
    members()[0].whenReachable = undefined;
    claim.whenReachable(() => undefined)();
    expect(servers[1].retries.size).toBe(0);
  });

  it('P10: keeps each client open until its own server has cleaned up, but waits only for a majority', async () => {
    const { claim, latest, works } = await heldRedLock(4);
    const abandoning = claim.abandon();
    await answerAll(latest('abandon'), [undefined, undefined]);
    expect(await isPending(abandoning)).toBe(true);
    await answerAll(latest('abandon'), [SILENT, SILENT, undefined]);
    expect([await isPending(abandoning), works.map(hasWork)]).toEqual([false, [false, false, false, true]]);
    expect(await isPending(claim.abandon())).toBe(false);
    await redLock().claim.abandon();
  });
});

describe('a red lock that is held', () => {
  it('P6: keeps each client open until its own server has answered the release', async () => {
    const { send, works } = await heldRedLock();
    await send('release', released(), SILENT, released());
    expect(works.map(hasWork)).toEqual([false, true, false]);
  });

  it('P2: is renewed only by a majority, and is gone only if a majority cannot have it', async () => {
    const { send, latest } = await heldRedLock();
    const down = outage();
    expect(await send('renew', true, SILENT, true)).toBe(true);
    expect(latest('renew').map(({ args }) => args)).toEqual([[700], [700], [700]]);
    expect(await send('renew', true, false, false)).toBe(false);
    expect(await failureOf(send('renew', true, false, down))).toBe(down);
    expect(await failureOf(send('renew', down, outage()))).toBe(down);
    expect(await (await heldRedLock(4)).send('renew', true, true, false, false)).toBe(false);
  });

  it('waits for the answer that decides a renewal, however late', async () => {
    const { claim, latest } = await heldRedLock();
    const renewing = claim.renew(700);
    await answerAll(latest('renew'), [true, false]);
    await elapse(5000);
    await answerAll(latest('renew'), [SILENT, SILENT, true]);
    expect(await renewing).toBe(true);
  });

  it('P4: was held to its release only if a majority say so', async () => {
    const { send, latest } = await heldRedLock();
    expect(await send('release', released(false), released(), released())).toEqual(released());
    expect(latest('release').map(({ args }) => args[0])).toEqual([700, 700, 700]);
    expect(await send('release', released(), released(false), released(false))).toEqual(released(false));
  });
});

describe('a red lock, seen from outside', () => {
  const FREE = { locked: false, timeToLive: -2 };
  const lockedFor = (timeToLive) => ({ locked: true, timeToLive });

  it('is locked while a majority are, until the first of them expires', async () => {
    expect(await redLock().ask('inspect', lockedFor(900), FREE, lockedFor(500))).toEqual(lockedFor(500));
    expect(await redLock().ask('inspect', lockedFor(900), FREE, FREE)).toEqual(FREE);
  });

  it('is forced open once a majority have answered', async () => {
    const down = outage();
    expect(await redLock().ask('forceUnlock', false, true)).toBe(true);
    expect(await redLock().ask('forceUnlock', false, down, false)).toBe(false);
    expect(await failureOf(redLock().ask('forceUnlock', true, down, outage()))).toBe(down);
  });
});
