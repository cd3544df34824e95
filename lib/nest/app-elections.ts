import type { ModulesContainer } from '@nestjs/core';
import { sharedLog } from '../client/engine.js';
import type { RedissonClient } from '../client/redisson-client.js';
import { LONGEST_LABEL } from '../config/call-options.js';
import { printable } from '../core/base/text.js';
import type { LockBody } from '../core/contract/lock-handle.js';
import type { Campaign } from '../election/campaign.js';
import { WATCHDOG_TIMEOUT } from '../election/options.js';
import type { AppConnections } from './app-connections.js';
import type { Member } from './candidates.js';
import { isScheduled, ticksOnce } from './other-decorators.js';

/** The methods of one app that have the same name and connection. */
interface Party {
  readonly client: RedissonClient;
  readonly name: string;
  readonly members: Member[];
}

interface AppElection extends Party {
  readonly election: Campaign;
  /** Set if a member needs to know when the campaign has had its first answer. */
  readonly answered: Promise<void> | undefined;
}

export const ELECTIONS = Symbol.for('nestjs-redisson:elections');
export const START_UP = Symbol.for('nestjs-redisson:start-up');

/** The elections are kept on Nest's own object for the app, so that two copies of the package start each only once. */
export type App = ModulesContainer & {
  [ELECTIONS]?: AppElection[];
  /** Set before any other hook runs. It ends when the elections have started. */
  [START_UP]?: { readonly ended: Promise<void>; end(): void };
};

export function haveElectionsStarted(app: App): boolean {
  return app[ELECTIONS] !== undefined;
}

/** Throws for a member that has no client, or whose name its client refuses. */
export function partiesOf(members: readonly Member[], connections: AppConnections): Party[] {
  const parties: Party[] = [];
  for (const member of members) {
    const { name, instance, clientOf } = member;
    const client = clientOf(instance, connections);
    // A cluster refuses some names.
    client.getFencedLock(name);
    const party = parties.find((other) => other.client === client && other.name === name);
    if (!party) {
      parties.push({ client, name, members: [member] });
    } else if (party.members.some((other) => isCopyOf(other, member))) {
      sharedLog.warn(
        `${printable(member.label)} has @WhileLeader, and several modules provide its class. Only the first object runs it. Provide the class once and export it, or give each object a token of its own.`,
      );
    } else {
      party.members.push(member);
    }
  }
  return parties;
}

/** Nest makes an object for each module that lists a class, and the leader must not do the work twice at once. */
function isCopyOf(one: Member, other: Member): boolean {
  return one.instance !== other.instance && one.token === other.token && one.target === other.target;
}

export function startElection(party: Party): AppElection {
  const { client, name, members } = party;
  const duties = distinctMethods(members)
    .filter((member) => !isScheduled(member))
    .map(({ instance, key, options }) => {
      const body: LockBody<unknown> = (handle) => (instance as Record<typeof key, LockBody<unknown>>)[key](handle);
      return { body, label: options.label };
    });
  const options = {
    watchdogTimeout: Math.max(...members.map(({ options }) => options.watchdogTimeout ?? WATCHDOG_TIMEOUT)),
    label: [...new Set(members.map(({ options }) => options.label))].join(', ').slice(0, LONGEST_LABEL),
  };
  let onFirstAnswer: (() => void) | undefined;
  const answered = members.some(ticksOnce) ? new Promise<void>((resolve) => (onFirstAnswer = resolve)) : undefined;
  return { ...party, answered, election: client.campaign(name, { duties, options, onFirstAnswer }) };
}

export function distinctMethods(members: readonly Member[]): Member[] {
  return members.filter(
    (member) => member === members.find((it) => it.instance === member.instance && it.key === member.key),
  );
}
