import type { ModulesContainer } from '@nestjs/core';
import type { RedissonClient } from '../client/redisson-client.js';
import { LONGEST_LABEL } from '../config/call-options.js';
import type { LockBody } from '../core/contract/lock-handle.js';
import type { Campaign } from '../election/campaign.js';
import { WATCHDOG_TIMEOUT } from '../election/options.js';
import { isSameMethod, type Member } from './candidates.js';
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

/** The elections are kept on Nest's own object for the app, so that two copies of the package start each only once. */
export type App = ModulesContainer & { [ELECTIONS]?: AppElection[] };

export function haveElectionsStarted(app: App): boolean {
  return app[ELECTIONS] !== undefined;
}

export function electionsOf(app: App, member: Member): AppElection[] {
  return (app[ELECTIONS] ?? []).filter(({ members }) => members.some((other) => isSameMethod(other, member)));
}

/** Throws for a member that has no client, or whose name its client refuses. */
export function partiesOf(members: readonly Member[]): Party[] {
  const parties: Party[] = [];
  for (const member of members) {
    const { name, instance, clientOf } = member;
    const client = clientOf(instance);
    // A cluster refuses some names.
    client.getFencedLock(name);
    const party = parties.find((other) => other.client === client && other.name === name);
    if (party) party.members.push(member);
    else parties.push({ client, name, members: [member] });
  }
  return parties;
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
  return members.filter((member) => members.find((other) => isSameMethod(other, member)) === member);
}
