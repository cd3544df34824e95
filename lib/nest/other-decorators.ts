// What other packages' decorators have made of a method. It goes by their metadata, so none of them is imported.
import 'reflect-metadata';
import type { Member } from './candidates.js';

type MethodOf = Pick<Member, 'instance' | 'key'>;

const HANDLER_METADATA = [
  'path',
  'microservices:pattern',
  'websockets:message_mapping',
  'graphql:resolver_type',
  'graphql:resolve_property',
  'EVENT_LISTENER_METADATA',
];

function has({ instance, key }: MethodOf, metadata: string): boolean {
  const method: unknown = Reflect.get(instance, key);
  return typeof method === 'function' && Reflect.hasMetadata(metadata, method);
}

/** It has `@Cron`, `@Interval` or `@Timeout`. */
export const isScheduled = (method: MethodOf) => has(method, 'SCHEDULER_TYPE');

/** It has `@Timeout`. */
export const ticksOnce = (method: MethodOf) => has(method, 'SCHEDULE_TIMEOUT_OPTIONS');

/** It serves a route, an event or a message. */
export const isHandler = (method: MethodOf) => HANDLER_METADATA.some((metadata) => has(method, metadata));
