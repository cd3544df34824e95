import { performance as systemTime } from 'node:perf_hooks';
import { NOT_NEEDED } from '../../../lib/core/contract/claim.js';
import { LockConflictError, RedisRefusedError } from '../../../lib/core/contract/errors.js';
import { RedisHoldClaim } from '../../../lib/primitives/redis-claim.js';
import { STRING_HOLDER } from '../../../lib/primitives/string-lock.js';
import { NOT_OUR_TURN } from '../../../lib/primitives/turns/lua.js';
import { Call } from '../../../lib/redis/call.js';
import { RedisKey } from '../../../lib/redis/redis-key.js';
import { virtualTest as it } from '../../support/virtual-time.mjs';
import { elapse, failureOf, nextTurn } from '../../support/wait.mjs';
import { granted, outage, refused, released, unanswered, UNCONFIRMED, WITHDRAWN } from '../claims.js';
import { isPending } from '../core.js';

const BUSY = [500, 'rival'];

class PlainClaim extends RedisHoldClaim {
  protected get channel() {
    return 'channel';
  }

  protected acquire(...args) {
    return this.call({ name: 'acquire' } as never, ['p:a'], args);
  }

  protected sendRenewal(...args) {
    return this.call({ name: 'renew' } as never, ['p:a'], args);
  }

  protected sendRelease(...args) {
    return this.call({ name: 'release' } as never, ['p:a'], args);
  }
}

class QueueingClaim extends PlainClaim {
  protected override get waitsInRedis() {
    return true;
  }
}

/** A claim whose transport sends nothing. The test ends each call. */
function claiming({
  Kind = PlainClaim,
  confirm = () => undefined,
  place = undefined,
  waitsForStringLocks = false,
} = {}) {
  const calls = [];
  const lasting = new Set();
  const ignore = () => undefined;
  const transport = {
    markerLifetime: 32_000,
    call: (operation, name, keys, args) => calls[calls.push(new Call(operation, name, keys, args, 0)) - 1],
    persist: (call) => (lasting.add(call), call.reply.then(ignore, ignore)),
    confirm,
    waitsForStringLocks,
    watch: (...args) => args,
    whenReachable: (...args) => args,
  };
  const claim = new Kind(new RedisKey(transport as never, 'a', 'p:a'), place);
  const last = (name) => calls.findLast(({ operation }) => operation.name === name);
  /** `inDoubt` says that a copy of the call went unanswered. */
  const end = (name, reply, { inDoubt = false } = {}) => {
    const call = Object.assign(last(name), { sentAt: 5, inDoubt });
    if (reply instanceof Error) call.reject(reply);
    else call.resolve(reply);
    return nextTurn();
  };
  const send = (name, outcome, reply, how) => Promise.all([outcome, end(name, reply, how)]).then(() => outcome);
  return {
    claim,
    last,
    end,
    /** The calls so far. Those that last through an outage are marked. */
    history: () => calls.map((call) => `${call.operation.name}${lasting.has(call) ? '!' : ''}`).join(' '),
    attempt: (reply, { willWait = true, ...how } = {}) => send('acquire', claim.attempt(1000, willWait), reply, how),
    renew: (reply, lease = 1000) => send('renew', claim.renew(lease), reply, {}),
    release: (reply, { keepFor = 0, ...how } = {}) => send('release', claim.release(keepFor), reply, how),
  };
}

const IN_DOUBT = { inDoubt: true };

describe('an attempt in Redis', () => {
  it('P2: gives its token, and when its request left', async () => {
    const { attempt, last, history } = claiming();
    expect(await attempt(0)).toEqual(granted({ sentAt: 5 }));
    expect([last('acquire').args, last('acquire').lateAfter, history()]).toEqual([
      [1000, ['', 'try', 0]],
      250,
      'acquire',
    ]);
    expect(await claiming().attempt(77)).toEqual(granted({ sentAt: 5, token: 77 }));
  });

  it('says who is in the way, and when that will be just over', async () => {
    expect(await claiming().attempt(BUSY)).toEqual(refused({ holder: 'rival', retryIn: 501 }));
    expect(await claiming().attempt([0])).toEqual(refused({ retryIn: 1 }));
    expect(await claiming().attempt([-1])).toEqual(refused());
  });

  it('P8: tells an outage from a final error', async () => {
    const [down, denied] = [outage(), new RedisRefusedError('NOPERM')];
    expect(await claiming().attempt(down)).toEqual(unanswered(down));
    expect(await failureOf(claiming().attempt(denied))).toBe(denied);
  });

  it('P13: is granted only once a replica has it, and otherwise can be given back', async () => {
    const down = outage();
    expect(await claiming({ confirm: async () => true }).attempt(0)).toEqual(granted({ sentAt: 5 }));
    for (const [confirm, outcome] of [
      [async () => false, UNCONFIRMED],
      [() => Promise.reject(down), unanswered(down)],
    ]) {
      const { attempt, claim, history } = claiming({ confirm });
      expect(await attempt(0)).toEqual(outcome);
      void claim.abandon();
      expect(history()).toBe('acquire release');
    }
  });

  it('is withdrawn only while it has not left', async () => {
    const [unsent, sent] = [claiming(), claiming()];
    unsent.claim.withdraw();
    const outcomes = [unsent, sent].map(({ claim }) => claim.attempt(1000, true));
    sent.last('acquire').sentAt = 5;
    for (const { claim } of [unsent, sent]) claim.withdraw();
    expect(sent.last('acquire').standIn).toBeUndefined();
    await unsent.end('acquire', unsent.last('acquire').standIn);
    expect(await outcomes[0]).toEqual(WITHDRAWN);
  });

  it('has an id of its own, and waits on its channel and its key', async () => {
    const { claim } = claiming();
    const wake = () => undefined;
    expect(claim.storedId).toMatch(/:\d+$/);
    expect(claim.storedId).not.toBe(claiming().claim.storedId);
    expect([claim.watch(wake), claim.whenReachable(wake)]).toEqual([
      ['channel', wake],
      ['p:a', wake],
    ]);
  });
});

describe('an acquire that went unanswered', () => {
  it('P5: has its late copies refused by one marker, even once it is granted', async () => {
    const { attempt, claim, last, history } = claiming();
    await attempt(outage(), IN_DOUBT);
    expect(history()).toBe('acquire');
    await attempt(0);
    expect(history()).toBe('acquire acquire retire!');
    const { keys, args } = last('retire');
    expect([keys, args]).toEqual([[`redisson_unlock_latch:{p:a}:${claim.storedId}`], [32_000]]);
    void claim.release(0);
    expect(history()).toBe('acquire acquire retire! release');
  });

  // The contracts run the script on a real server.
  it('P5: is marked by a script that declares the key and the lifetime that it sets', async () => {
    const { attempt, last } = claiming();
    await attempt(0, IN_DOUBT);
    const { keys, args, lua } = last('retire').operation;
    expect(lua).toContain(`call('set', ${keys}, 1, 'px', ${args})`);
  });

  it('P5: is marked before a release, if it is still on its way', async () => {
    const { claim, last, history } = claiming();
    void claim.attempt(1000, false);
    last('acquire').sentAt = 5;
    void claim.release(0);
    expect(history()).toBe('acquire retire! release');
  });

  it('P3: is undone at once, and again after its marker if that was not there yet', async () => {
    const { attempt, claim, end, history } = claiming();
    await attempt(outage(), IN_DOUBT);
    void claim.abandon();
    await end('release', -1);
    expect(history()).toBe('acquire retire! release');
    await end('retire', 1);
    expect(history()).toBe('acquire retire! release release!');
  });

  it('is undone only once if its marker came first', async () => {
    const { attempt, claim, end, history } = claiming();
    await attempt(BUSY, IN_DOUBT);
    void claim.abandon();
    await end('retire', 1);
    await end('release', -1);
    expect(history()).toBe('acquire retire! release');
  });
});

describe('abandoning a claim', () => {
  it('P3: stops an acquire that has not left, which then counts as refused', async () => {
    const { claim, last, end, history } = claiming();
    const outcome = claim.attempt(1000, false);
    await claim.abandon();
    await end('acquire', last('acquire').standIn);
    expect([await outcome, history()]).toEqual([refused(), 'acquire']);
  });

  it('P6: sends something only if a place in a queue may have been taken', async () => {
    const historyAfter = async (Kind, ...waits) => {
      const { attempt, claim, history } = claiming({ Kind });
      for (const willWait of waits) await attempt(BUSY, { willWait });
      void claim.abandon();
      return history();
    };
    expect(await historyAfter(PlainClaim, true)).toBe('acquire');
    expect(await historyAfter(QueueingClaim, false)).toBe('acquire');
    expect(await historyAfter(QueueingClaim, true, false)).toBe('acquire acquire release');
  });

  it('P3: gives back a grant whole, and waits for the answer', async () => {
    const { attempt, claim, last, end } = claiming();
    await attempt(0);
    const abandoning = claim.abandon();
    expect([last('release').args, await isPending(abandoning)]).toEqual([[0, false], true]);
    await end('release', 0);
    await abandoning;
  });

  it('P6: goes on in the background through an outage, and through no other error', async () => {
    const denied = new RedisRefusedError('NOPERM');
    const results = [];
    for (const error of [outage(), denied]) {
      const { attempt, claim, end, history } = claiming();
      await attempt(0);
      const abandoning = claim.abandon().catch((thrown) => thrown);
      await end('release', error);
      results.push([await abandoning, history()]);
    }
    expect(results).toEqual([
      [undefined, 'acquire release release!'],
      [denied, 'acquire release'],
    ]);
  });
});

describe('a hold in Redis', () => {
  it('P2: is renewed only if the script says so, and is gone if its key is of another type', async () => {
    const { renew } = claiming();
    const down = outage();
    expect([await renew(1), await renew(2), await renew(0)]).toEqual([true, true, false]);
    expect(await renew(new LockConflictError('not a lock'))).toBe(false);
    expect(await failureOf(renew(down))).toBe(down);
  });

  it('P6: sends a renewal again after a quarter of its lease, and no sooner than 100 ms', async () => {
    const { renew, last } = claiming();
    const patienceFor = async (lease) => (await renew(1, lease), last('renew').patience);
    expect([await patienceFor(1000), await patienceFor(200), await patienceFor(0)]).toEqual([250, 100, undefined]);
  });

  it('P4, P5: was gone if its release finds it so, unless an earlier copy may have removed it', async () => {
    const { release, last } = claiming();
    expect(await release(3, { keepFor: 700 })).toEqual({ ...released(), listeners: 3 });
    expect(last('release').args).toEqual([700, false]);
    expect([await release(-1), await release(-1, IN_DOUBT)]).toEqual([released(false), released()]);
    expect(await release(new LockConflictError('not a lock'))).toEqual(released(false));
  });

  it('P6: whose release fails in an outage is released in the background, once', async () => {
    const { release, history } = claiming();
    const down = outage();
    expect(await failureOf(release(down))).toBe(down);
    await nextTurn();
    await failureOf(release(down));
    await nextTurn();
    expect(history()).toBe('release release! release');
  });

  it('whose release is refused is not', async () => {
    const { release, history } = claiming();
    await failureOf(release(new RedisRefusedError('NOPERM')));
    await nextTurn();
    expect(history()).toBe('release');
  });
});

describe('a release that fails within its holdAtLeast', () => {
  // A claim in Redis reads Node's own clock.
  const itOnSystemTime = (title, body) =>
    it(title, async () => {
      systemTime.now = () => performance.now();
      try {
        const made = claiming();
        await elapse(50);
        await body(made);
      } finally {
        delete systemTime.now;
      }
    });

  itOnSystemTime('P6: is sent again once Redis answers, with what is left by then', async (made) => {
    const { release, end, last, history } = made;
    await failureOf(release(outage(), { keepFor: 700 }));
    await elapse(200);
    expect([history(), last('renew').args]).toEqual(['release renew!', [0]]);
    await end('renew', 1);
    expect(last('release').args).toEqual([500, false]);

    await end('release', outage());
    await elapse(1000);
    await end('renew', 1);
    expect(last('release').args).toEqual([0, false]);
    await end('release', new RedisRefusedError('NOPERM'));
    expect(history()).toBe('release renew! release renew! release');
  });

  itOnSystemTime('keeps its first end, and one clean-up, if it is repeated', async ({ release, last, history }) => {
    await failureOf(release(outage(), { keepFor: 700 }));
    await elapse(200);
    await failureOf(release(outage(), { keepFor: 700 }));
    expect([last('release').args, history()]).toEqual([[500, false], 'release renew! release']);
  });

  itOnSystemTime('is left to expire if Redis refused it', async ({ release, history }) => {
    await failureOf(release(new RedisRefusedError('NOPERM'), { keepFor: 700 }));
    await nextTurn();
    expect(history()).toBe('release');
  });
});

describe('a claim with a place in the queue of processes', () => {
  function placed(given = {}) {
    const told = [];
    const place = {
      id: 'place',
      turnTime: 100,
      bid: (...args) => args,
      refused: (outcome, bid) => told.push([outcome, bid]),
      granted: (bid, reply) => told.push([reply, bid]) > 0,
      released: (...args) => told.push(args),
    };
    return { ...claiming({ place, ...given }), told };
  }

  it('bids through it, and tells it each answer', async () => {
    const { attempt, told } = placed();
    const outcomes = [await attempt([20, NOT_OUR_TURN]), await attempt(BUSY), await attempt(-2, { willWait: false })];
    expect(outcomes).toEqual([
      { is: 'not-our-turn', retryIn: 21 },
      refused({ holder: 'rival', retryIn: 501 }),
      granted({ sentAt: 5, leavesNoRoom: true }),
    ]);
    expect(told).toEqual([
      [outcomes[0], [true, false]],
      [outcomes[1], [true, false]],
      [-2, [false, false]],
    ]);
  });

  it('does not tell it of an answer that its kind finds is not needed', async () => {
    const { attempt, told, claim } = placed();
    claim.refused = () => NOT_NEEDED;
    expect([await attempt(BUSY), told]).toEqual([WITHDRAWN, []]);
  });

  it("P12: fails on another library's lock, unless it is set to wait for those", async () => {
    const { attempt, told } = placed();
    expect(await failureOf(attempt([500, STRING_HOLDER]))).toMatchObject({ code: 'LOCK_CONFLICT', lockName: 'a' });
    expect(told).toHaveLength(1);
    expect(await placed({ waitsForStringLocks: true }).attempt([500, STRING_HOLDER])).toMatchObject(refused());
  });

  it('rejoins on a release only if it is asked to', async () => {
    const [{ claim }, unplaced] = [placed(), claiming().claim];
    const none = ['', 0];
    expect([claim.rejoiner(true), claim.rejoiner(false), unplaced.rejoiner(true)]).toEqual([
      ['place', 100],
      none,
      none,
    ]);
  });

  it('P4: was held if its release called the next, and says when to ask again', async () => {
    const { release, told } = placed();
    const outcomes = [await release([]), await release([20]), await release(0)];
    expect(outcomes).toEqual([released(), { ...released(), next: { is: 'not-our-turn', retryIn: 21 } }, released()]);
    expect(told).toEqual(outcomes.map((outcome, i) => [outcome, i < 2]));
  });
});

describe("another's turn", () => {
  const TURN = [249, 'turn'];

  it('P8: is busy for a caller who cannot wait for it', async () => {
    expect(await claiming().attempt(TURN, { willWait: false })).toEqual(refused({ retryIn: 250 }));
    const { claim, end } = claiming();
    const [lastTry] = await Promise.all([claim.attempt(1000, true, true), end('acquire', TURN)]);
    expect(lastTry).toEqual(refused({ retryIn: 250 }));
  });

  it('is waited for by any other', async () => {
    expect(await claiming().attempt(TURN)).toEqual({ is: 'not-our-turn', retryIn: 250 });
  });
});

describe('a release that overtakes the marker of an unanswered acquire', () => {
  it('P5: is repeated once the marker is there', async () => {
    const { attempt, release, end, history } = claiming();
    await attempt(0, IN_DOUBT);
    await release(-1);
    expect(history()).toBe('acquire retire! release');
    await end('retire', 1);
    expect(history()).toBe('acquire retire! release release!');
  });
});

describe('an acquire that outlives its claim', () => {
  /** Its marker is written and its undo sent, and it is still on its way. */
  async function outlived({ isUndone = true } = {}) {
    const { claim, last, end, history } = claiming();
    void claim.attempt(1000, false);
    last('acquire').sentAt = 5;
    const abandoning = claim.abandon();
    await end('release', -1);
    await end('retire', 1);
    await Promise.all([isUndone && end('release', -1), abandoning]);
    expect(history()).toBe('acquire retire! release release!');
    return { end, undoes: () => history().split('release!').length - 1 };
  }

  it('P6: is undone again if it may have been granted, since Redis can lose the marker', async () => {
    for (const [reply, how] of [[0], [[-1], IN_DOUBT], [outage(), IN_DOUBT]]) {
      const { end, undoes } = await outlived();
      await end('acquire', reply, how as never);
      expect(undoes()).toBe(2);
    }
  });

  it('P6: is undone again while the first undo is unanswered, since that may have run before it', async () => {
    const { end, undoes } = await outlived({ isUndone: false });
    await end('acquire', 0);
    expect(undoes()).toBe(2);
  });

  it('is left alone if it was refused, or never ran', async () => {
    for (const reply of [[-1], outage()]) {
      const { end, undoes } = await outlived();
      await end('acquire', reply);
      expect(undoes()).toBe(1);
    }
  });
});
