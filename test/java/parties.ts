import { LockService } from '../../lib/index.js';
import { gate } from '../support/wait.mjs';

// A party takes one kind of thing: `take(waitTime)` says whether it got it, and `give()` returns it.

export function javaParty(jvm, kind, name, permitLease = -1) {
  const thread = jvm.thread();
  const call = (...words) => thread(kind, name, ...words);
  let id;
  if (kind === 'permit') {
    return {
      take: async (waitTime) => (id = await call('tryAcquire', `l:${waitTime}`, `l:${permitLease}`, 'ms')) !== 'null',
      give: () => call('release', `s:${id}`),
      isAsleep: thread.isAsleep,
    };
  }
  const [take, give] = kind === 'semaphore' ? ['tryAcquire', 'release'] : ['tryLock', 'unlock'];
  return {
    take: async (waitTime) => (await call(take, ...(waitTime > 0 ? [`l:${waitTime}`, 'ms'] : []))) === 'true',
    give: () => call(give),
    isAsleep: thread.isAsleep,
  };
}

export function nodeParty(client, kind, name) {
  if (kind === 'semaphore') {
    const semaphore = client.getSemaphore(name);
    return { take: (waitTime) => semaphore.tryAcquire({ waitTime }), give: () => semaphore.release() };
  }
  const locks = new LockService(client);
  const finish = gate();
  let running;
  const run = (body, waitTime) => {
    if (kind === 'permit') return locks.withPermit(name, body, { waitTime, permits: 1 });
    return kind === 'multi'
      ? locks.withLock([name, `${name}-b`], body, { waitTime })
      : locks.withLock(name, body, { waitTime, kind });
  };
  return {
    take: (waitTime) =>
      new Promise((resolve, reject) => {
        running = run(() => (resolve(true), finish.opened), waitTime);
        running.catch((error) => (error.code === 'LOCK_BUSY' ? resolve(false) : reject(error)));
      }),
    give: () => (finish.open(), running),
  };
}
