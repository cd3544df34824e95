import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';

const HOST = hostname().replace(/[^\w.-]/g, '_');
// The end of a long host name is kept: that is where pods of one deployment differ.
const PROCESS_PREFIX = `${HOST.slice(-28)}:${process.pid}:${randomBytes(9).toString('base64url')}:`;

const TURN_TAKING_PREFIX = `${PROCESS_PREFIX}0`;

let issued = 0;

export function nextSerial(): number {
  return ++issued;
}

/** `host:pid:random:serial`. */
export function holderIdOf(serial: number): string {
  return PROCESS_PREFIX + String(serial);
}

/** A 0 before the serial tells waiters that this holder's release calls the process whose turn is next. */
export function turnTakingIdOf(serial: number): string {
  return TURN_TAKING_PREFIX + String(serial);
}

/** Never issued twice. */
export function nextHolderId(): string {
  return holderIdOf(nextSerial());
}

export function callsNextInTurn(holderId: string): boolean {
  return /:[\w-]{12}:0\d+(:write)?$/.test(holderId);
}

/** The id of a detached lock. It ends as any holder's does, which is how older versions tell a lock from other data. */
export function parkedHolderId(hash: string): string {
  return `parked:${hash}:1`;
}

export function isParked(holderId: string): boolean {
  return /^parked:[\w-]{43}:1$/.test(holderId);
}

export function isFromThisProcess(holderId: string): boolean {
  return holderId.startsWith(PROCESS_PREFIX);
}

/** Where a holder runs, if this library made its id. Java's ids do not say. */
export function originOf(holderId: string): { host: string; pid: number } | undefined {
  const match = /^([\w.-]*):(\d+):[\w-]{12}:\d+/.exec(holderId);
  return match ? { host: match[1], pid: Number(match[2]) } : undefined;
}
