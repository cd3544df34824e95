import { WaitGroup } from '../core/base/wait-group.js';
import { ConfigError } from '../core/contract/errors.js';
import { QuorumLock, sameKeyError } from '../core/leasing/quorum.js';
import { inLockOrder, type InspectableLockRef } from '../core/session/lock-ref.js';
import type { Lock } from './lock.js';
import { LockObject } from './lock-object.js';

function membersOf(locks: readonly Lock[], getter: string): InspectableLockRef[] {
  if (locks.length === 0 || !locks.every((lock) => lock instanceof LockObject)) {
    throw new ConfigError(`${getter} takes one or more locks, such as ${getter}(a.getLock('x'), b.getLock('y')).`);
  }
  return locks.flatMap(({ refs }) => refs);
}

export function multiLock(locks: readonly Lock[]): Lock {
  return new LockObject(inLockOrder(membersOf(locks, 'getMultiLock')));
}

export function redLock(locks: readonly Lock[]): Lock {
  const members = membersOf(locks, 'getRedLock');
  if (
    members.some(({ kind }) => kind !== 'plain') ||
    new Set(members.map(({ coordinator }) => coordinator)).size < members.length
  ) {
    throw new ConfigError('A red lock is made of plain locks, each from a client of its own, on independent servers.');
  }
  const keys = members.map(({ coordinator, name }) => coordinator.keyspace + name);
  if (new Set(keys).size < members.length) throw sameKeyError();
  // The first in lock order keeps the local state, so the order in which members are given does not matter.
  const ordered = inLockOrder(members);
  const { coordinator, name } = ordered[0];
  const variant = JSON.stringify(ordered.map((member) => [member.coordinator.keyspace, member.name]));
  const works = ordered.map((member) => member.coordinator.work);
  const source = new QuorumLock(
    ordered.map((member) => member.source),
    works,
    coordinator.clock,
  );
  return new LockObject([{ coordinator, name, kind: 'red', variant, work: new WaitGroup(works), source }]);
}
