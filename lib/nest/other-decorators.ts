// What other packages' decorators have made of a method. It goes by their metadata, so none of them is imported.
import 'reflect-metadata';
import type { ModulesContainer } from '@nestjs/core';
import type { Member } from './candidates.js';

export type MethodOf = Pick<Member, 'instance' | 'key'>;

const HANDLER_METADATA = [
  'path',
  'microservices:pattern',
  'websockets:message_mapping',
  'graphql:resolver_type',
  'graphql:resolve_property',
  'EVENT_LISTENER_METADATA',
];

function metadataOf({ instance, key }: MethodOf, name: string): unknown {
  const method: unknown = Reflect.get(instance, key);
  return typeof method === 'function' ? Reflect.getMetadata(name, method) : undefined;
}

const has = (method: MethodOf, name: string) => metadataOf(method, name) !== undefined;

/** It has `@Cron`, `@Interval` or `@Timeout`. */
export const isScheduled = (method: MethodOf) => has(method, 'SCHEDULER_TYPE');

/** It has `@Timeout`. */
export const ticksOnce = (method: MethodOf) => has(method, 'SCHEDULE_TIMEOUT_OPTIONS');

/** It serves a route, an event or a message. */
export const isHandler = (method: MethodOf) => HANDLER_METADATA.some((name) => has(method, name));

interface SchedulerRegistry {
  getCronJobs(): Map<string, unknown>;
  getIntervals(): string[];
  getTimeouts(): string[];
}

/** For each kind of job that the app's scheduler has started, the metadata that a method of that kind has. */
function runningSchedules(app: ModulesContainer): string[] {
  return [...app.values()]
    .flatMap(({ providers }) => [...providers.values()])
    .filter(({ name }) => name === 'SchedulerRegistry')
    .map(({ instance }) => instance as Partial<SchedulerRegistry> | undefined)
    .flatMap((jobs) => [
      jobs?.getCronJobs?.().size ? 'SCHEDULE_CRON_OPTIONS' : [],
      jobs?.getIntervals?.().length ? 'SCHEDULE_INTERVAL_OPTIONS' : [],
      jobs?.getTimeouts?.().length ? 'SCHEDULE_TIMEOUT_OPTIONS' : [],
    ])
    .flat();
}

/** In an app with no module of ours to hear it start, only this tells a tick from a unit test's call. */
export const isSchedulerRunning = (app: ModulesContainer) => runningSchedules(app).length > 0;

/** It has a schedule, which this app has not started. */
export function isScheduleOff(app: ModulesContainer, method: MethodOf): boolean {
  const cron = metadataOf(method, 'SCHEDULE_CRON_OPTIONS') as { disabled?: boolean } | undefined;
  return isScheduled(method) && (cron?.disabled || !runningSchedules(app).some((name) => has(method, name)));
}
