// What is sent to Redis, and what is made of its replies. The scripts themselves are tested on real servers.
import { RedisFlightStore } from '../../../lib/flight/redis-flight.js';
import { SingleFlights } from '../../../lib/flight/single-flights.js';
import { Call } from '../../../lib/redis/call.js';
import { RedisKey } from '../../../lib/redis/redis-key.js';
import { virtualTest } from '../../support/virtual-time.mjs';
import { nextTurn } from '../../support/wait.mjs';
import { outage } from '../claims.js';
import { hasWork, newCore } from '../core.js';
import { never } from './rig.js';

const [LOCK, RESULT, OVERTAKEN] = ['', '_result', '_overtaken'].map((part) => `redisson_flight${part}:{app:rates}`);
const MARKER = expect.stringContaining('{app:rates}');
const STAMP = 1700;

/** A store whose server gives `replies` in turn. An error is a failure, and a function is given the call. */
function storeWith(...replies) {
  const sent = [];
  const channels = new Map();
  const transport = {
    keyOf: (name) => new RedisKey(transport as never, name, `app:${name}`),
    serverOf: (key) => key.slice(0, 5),
    confirm: () => undefined,
    persist: (call) => call.reply,
    clientId: 'client',
    canListen: true,
    watch: (channel, wake) => (channels.set(channel, wake), () => channels.delete(channel)),
    call(operation, name, keys, args = []) {
      const call = new Call(operation, name, keys, args, 0);
      const reply = replies.shift();
      sent.push(call);
      if (reply instanceof Error) call.reject(reply);
      else if (typeof reply === 'function') reply(call);
      else if (reply !== undefined) call.resolve(reply);
      return call;
    },
  };
  const store = new RedisFlightStore(transport as never, {} as never);
  const requests = () => sent.map(({ operation, keys, args }) => [operation.name, keys, args]);
  return { store, source: store.flight('rates'), sent, requests, channels };
}

async function grantedClaim(...replies) {
  const { source, sent, requests } = storeWith(STAMP, ...replies);
  const claim = source.newClaim(() => ({ query: { to: 'refresh', id: 'stale' } }));
  expect(await claim.attempt(900, true)).toEqual({ is: 'granted' });
  expect(requests()).toEqual([['acquireRefresh', [LOCK, RESULT, MARKER], [claim.id, 900, 'stale']]]);
  sent.length = 0;
  return { claim, sent, requests };
}

describe('a read from Redis', () => {
  const PEEK = ['peek', [RESULT], []];
  const LOOK_UP = ['lookUp', [RESULT, LOCK], []];
  const cases = [
    ['nothing, with no clock', true, [[null, null, null]], [PEEK], undefined],
    ['a fresh result', true, [['id', '1', 'text']], [PEEK], { id: 'id', state: 'usable', text: 'text' }],
    ['a fresh undefined', true, [['id', '1', null]], [PEEK], { id: 'id', state: 'usable', text: undefined }],
    [
      'one that needs the clock',
      true,
      [
        ['id', null, 'old'],
        ['id', 'due', 'old'],
      ],
      [PEEK, LOOK_UP],
      { id: 'id', state: 'due', text: 'old' },
    ],
    ['nothing', false, [[]], [LOOK_UP], undefined],
  ] as const;
  for (const [what, expectsFresh, replies, expected, result] of cases) {
    it(`finds ${what}, and is not repeated through an outage`, async () => {
      const { source, sent, requests } = storeWith(...replies);
      expect([await source.read(expectsFresh), requests()]).toEqual([result, expected]);
      for (const { persistence } of sent) expect(persistence).toBe('none');
    });
  }

  it('tells apart the names "a" and "{a}"', () => {
    const { store, requests } = storeWith();
    void store.flight('{a}').read(true);
    expect(requests()).toEqual([['peek', ['redisson_flight_result::app:{a}'], []]]);
  });

  it('is repeated after an outage, which is known of that server until it answers', async () => {
    const { store, source, sent, requests } = storeWith();
    const error = outage();
    expect(source.knownOutage).toBeUndefined();
    source.noteOutage(error);
    store.flight('routes').noteOutage(outage());
    expect([store.flight('routes').knownOutage === error, store.flight('prices').knownOutage]).toEqual([
      true,
      undefined,
    ]);
    expect(requests()).toEqual([LOOK_UP]);
    sent[0].resolve([]);
    await nextTurn();
    expect(source.knownOutage).toBeUndefined();
  });
});

describe('a claim in Redis', () => {
  const answers = [
    [
      'a result',
      [-1, '', ['id', 'expired', 'text']],
      { is: 'not-needed' },
      { id: 'id', state: 'expired', text: 'text' },
    ],
    ['a holder', [500, 'other'], { is: 'refused', holder: 'other' }, undefined],
    ['an outage', outage(), { is: 'outage' }, undefined],
  ] as const;
  for (const [what, reply, outcome, result] of answers) {
    it(`tells its flight of ${what}`, async () => {
      const { source, requests } = storeWith(reply);
      const heard = [];
      const claim = source.newClaim(() => ({
        query: { to: 'load', unusable: 'old' },
        onAnswer: (_outcome, found) => heard.push(found),
      }));
      expect(await claim.attempt(900, true)).toMatchObject(outcome);
      expect([heard, requests()]).toEqual([
        [result],
        [['acquire', [LOCK, RESULT, MARKER], [claim.id, 900, 'old', '', 'try', 0]]],
      ]);
    });
  }

  it('learns from a renewal that it was overtaken, or is gone', async () => {
    const { claim, requests } = await grantedClaim(1, outage(), 2, 1, 0);
    const renew = async () => [await Promise.resolve(claim.renew(900)).catch(() => 'failed'), claim.isOvertaken];
    const seen = [await renew(), await renew(), await renew(), await renew(), await renew()];
    expect(seen).toEqual([
      [true, false],
      ['failed', false],
      [true, true],
      [true, true],
      [false, true],
    ]);
    expect(requests()[0]).toEqual(['renew', [LOCK, OVERTAKEN], [claim.id, 900]]);
  });

  it('is current only under the stamp of its grant', async () => {
    const { claim, sent, requests } = await grantedClaim(1, 0);
    expect([await claim.isCurrent(), await claim.isCurrent(), sent[0].persistence]).toEqual([true, false, 'none']);
    expect(requests()[0]).toEqual(['isCurrent', [LOCK], [claim.id, STAMP]]);
  });

  it('stores under that stamp, and then takes no renewal for a loss', async () => {
    const repeated = (call) => ((call.inDoubt = true), call.resolve(-1));
    const { claim, requests } = await grantedClaim(1, 0, -1, repeated, 0);
    const store = async (text) => {
      const { held, isAccepted } = await claim.store({ text, ttl: 5, staleFor: 6 });
      return [held, isAccepted];
    };
    const seen = [await store('text'), await store(undefined), await store(''), await store('')];
    expect(seen).toEqual([
      [true, true],
      [true, false],
      [false, false],
      [true, false],
    ]);
    expect(requests().slice(0, 2)).toEqual([
      ['store', [LOCK, RESULT, OVERTAKEN], [claim.id, LOCK, STAMP, 5, 6, 1, 'text']],
      ['store', [LOCK, RESULT, OVERTAKEN], [claim.id, LOCK, STAMP, 5, 6, 0, '']],
    ]);
    expect(await claim.renew(900)).toBe(true);
  });

  it('releases with its pause', async () => {
    const { claim, requests } = await grantedClaim(0);
    claim.pause = 1000;
    expect(await claim.release(0)).toMatchObject({ held: true });
    expect(requests()).toEqual([['release', [LOCK, RESULT, OVERTAKEN], [claim.id, LOCK, 1000]]]);
  });
});

it('forget in Redis fails if its request does', async () => {
  const { source, requests } = storeWith(outage());
  await expect(source.forget()).rejects.toThrow('Redis is down');
  expect(requests()).toEqual([['forget', [LOCK, RESULT, OVERTAKEN], [LOCK]]]);
});

describe("a flight's place among processes", () => {
  const BUSY = [500, 'other'];
  const FOUND = [-1, '', ['id', 'usable', '1']];

  /** A process on a scripted Redis, whose callers have all missed and been refused once. */
  async function waiting(signals, ...replies) {
    const { store, sent, channels } = storeWith([], BUSY, ...replies);
    const { coordinator } = newCore();
    const flights = new SingleFlights(coordinator, store);
    const calls = signals.map((signal) => flights.get('rates', never, { ttl: 1, signal }).catch((error) => error));
    await nextTurn();
    const tell = (channel, text) => (channels.get(channel)('message', text), nextTurn());
    const bids = () => sent.slice(1).map(({ operation, args }) => [operation.name, ...args.slice(-3).slice(0, 2)]);
    return { coordinator, calls, channels, tell, bids, sent, place: sent[1].args[3] };
  }

  virtualTest('outlasts the caller that took it, and is given up with the last', async () => {
    const quitters = [new AbortController(), new AbortController()];
    const { coordinator, channels, bids, place, sent } = await waiting(
      quitters.map(({ signal }) => signal),
      BUSY,
    );
    const subscriptions = [...channels];
    quitters[0].abort();
    await nextTurn();
    expect([...channels]).toEqual(subscriptions);
    quitters[1].abort();
    await nextTurn();
    expect(bids()).toEqual([
      ['acquire', place, 'join'],
      ['acquire', place, 'stay'],
      ['leave', place],
    ]);
    expect([sent[3].keys, channels.size, hasWork(coordinator.work), coordinator.view().queues]).toEqual([
      [LOCK],
      0,
      true,
      [],
    ]);
    sent[3].resolve(1);
    await nextTurn();
    expect(hasWork(coordinator.work)).toBe(false);
  });

  virtualTest('is given up after an attempt that outlasts its callers', async () => {
    const quitter = new AbortController();
    const { tell, bids, sent, place } = await waiting([quitter.signal], undefined, 1, 1);
    await tell(LOCK, '0');
    sent[2].sentAt = 0;
    quitter.abort();
    await nextTurn();
    sent[2].resolve(BUSY);
    await nextTurn();
    expect(bids().slice(2)).toEqual([
      ['leave', place],
      ['leave', place],
    ]);
  });

  virtualTest('sleeps while another is called, and hears of a result whoever has the turn', async () => {
    const { coordinator, calls, channels, tell, bids } = await waiting([undefined], [200, 'turn'], BUSY, FOUND);
    await tell(LOCK, 'called');
    expect([bids().length, coordinator.view().queues[0].isListening]).toEqual([1, false]);
    await tell(
      [...channels.keys()].find((channel) => channel !== LOCK),
      'turn',
    );
    expect([bids().length, coordinator.view().queues[0].isListening]).toEqual([2, true]);
    await tell(LOCK, '0');
    await tell(LOCK, '0');
    // The script has taken it out of the queue, so it sends no leave.
    expect([await calls[0], bids().length, channels.size]).toEqual([1, 4, 0]);
  });
});
