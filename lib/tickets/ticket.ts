import { createHash, randomBytes } from 'node:crypto';
import { check, duration } from '../config/check.js';
import { quote } from '../core/base/text.js';
import { ConfigError, LockLostError } from '../core/contract/errors.js';
import { parkedHolderId } from '../core/contract/holder-id.js';
import { type ParkedKind } from '../core/contract/parking.js';

/** `kind.secret.name`, the last two in base64url. The longest name takes 1366 characters. */
const TICKET = /^(plain|fenced)\.[\w-]{43}\.([\w-]{2,1366})$/;

const LEASE_TIME = duration(1);

export function newTicket(kind: ParkedKind, name: string): string {
  return `${kind}.${randomBytes(32).toString('base64url')}.${Buffer.from(name).toString('base64url')}`;
}

export function readTicket(ticket: unknown): { kind: ParkedKind; name: string; parkedId: string } {
  const match = typeof ticket === 'string' && TICKET.exec(ticket);
  // It is not quoted, since it may be a real ticket with a stray character.
  if (!match) throw new ConfigError('That is not a ticket. Pass the whole string that detach() gave, unchanged.');
  const [whole, kind, name] = match;
  return {
    kind: kind as ParkedKind,
    name: Buffer.from(name, 'base64url').toString(),
    // Anyone can read a holder's id, so it is only a hash. It covers the kind and the name, so neither can be changed.
    parkedId: parkedHolderId(createHash('sha256').update(whole).digest('base64url')),
  };
}

export function checkLeaseTime(given: unknown, call: 'detach' | 'renew', lockName: string): number {
  return Math.ceil(check(LEASE_TIME, given, `${call}()'s leaseTime`, lockName));
}

export function spent(call: 'resume' | 'renew', lockName: string): LockLostError {
  return new LockLostError(
    `Cannot ${call} ${quote(lockName)}: its ticket was used already, or the lock expired or was forced open. Take the lock afresh.`,
    { lockName },
  );
}
