import { writeLock } from '../../../lib/primitives/read-write/lock.js';
import { Call } from '../../../lib/redis/call.js';
import { RedisKey } from '../../../lib/redis/redis-key.js';
import { nextTurn } from '../../support/wait.mjs';

/** A claim whose transport sends nothing. The test ends each call. */
function writing() {
  const calls = [];
  const call = (operation, name, keys, args) => calls[calls.push(new Call(operation, name, keys, args, 0)) - 1];
  return { calls, claim: writeLock.newClaim(new RedisKey({ call } as never, 'a', 'a'), undefined) };
}

describe("a writer's renewal that finds no writer", () => {
  it('is a loss', async () => {
    const { calls, claim } = writing();
    const renewing = claim.renew(1000);
    calls[0].resolve(0);
    expect([await renewing, calls.length]).toEqual([false, 1]);
  });

  it.each([1, 0])(
    'is asked again as a reader if a downgrade has overtaken it, and takes the answer %i',
    async (reply) => {
      const { calls, claim } = writing();
      const renewing = claim.renew(1000);
      void claim.downgrade();
      calls[0].resolve(0);
      await nextTurn();
      expect(calls[2].keys).toEqual(['a', expect.stringMatching(/:rwlock_timeout:1$/)]);
      calls[2].resolve(reply);
      expect([await renewing, calls.length]).toEqual([reply === 1, 3]);
    },
  );
});
