// A cycle, in the words of a warning and the fields of an event.
import { printable, quote } from '../../core/base/text.js';
import type { LockEvents } from '../../core/contract/events.js';
import { originOf } from '../../core/contract/holder-id.js';
import type { Link } from '../records.js';
import { type Cycle, isWaitingWriter } from './graph.js';

const HOLDING: Partial<Record<string, string>> = {
  read: 'reads',
  write: 'writes',
  permit: 'holds a permit of',
  flight: 'loads',
};
const WAITING: Partial<Record<string, string>> = {
  read: 'to read',
  write: 'to write',
  permit: 'for a permit of',
  flight: 'for the load of',
};

function memberOf({ hold, wait }: Link): LockEvents['deadlock']['cycle'][number] {
  const { host, pid } = originOf(wait.id) ?? { host: '', pid: 0 };
  return { name: hold.name, label: hold.label ?? wait.label, host, pid };
}

export function membersOf({ members }: Cycle): LockEvents['deadlock']['cycle'] {
  return members.map(memberOf);
}

/** A sentence for each member: who holds what, and waits for what. */
export function storyOf({ members }: Cycle): string[] {
  return members.map((link) => {
    const { hold, wait } = link;
    const { label, host, pid } = memberOf(link);
    const who = `${label === undefined ? 'A call' : quote(label)} on ${printable(host)} pid ${pid}`;
    const where = wait.label === undefined || wait.label === label ? '' : ` in ${quote(wait.label)}`;
    const how = wait.within === undefined ? (WAITING[wait.kind] ?? 'for') : 'to re-enter';
    const waits = `waits${where} ${how} ${quote(wait.name)}`;
    if (isWaitingWriter(link)) return `${who} ${waits}, which keeps new readers out.`;
    return `${who} ${HOLDING[hold.kind] ?? 'holds'} ${quote(hold.name)} and ${waits}.`;
  });
}

/** A load cannot be unlocked, so a cycle of nothing else needs other advice. */
export function isAllLoads({ members }: Cycle): boolean {
  return members.every(({ hold }) => hold.kind === 'flight');
}

export function warningOf(cycle: Cycle): string {
  const advice = isAllLoads(cycle)
    ? 'To end it, call LockService.forget with one of these names. To prevent it, let no two loads ask for each other, and pass a waitTime.'
    : 'To end it, free one of these with "nestjs-redisson unlock". ' +
      'To prevent it, take locks that are needed together as one list, and pass a waitTime.';
  return `Deadlock: ${storyOf(cycle).join(' ')} None can go on until one gives up. ${advice}`;
}
