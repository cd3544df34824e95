import * as v from 'valibot';
import { checkName } from '../config/call-options.js';
import { check, options as optionsOf } from '../config/check.js';
import { ConfigError } from '../core/contract/errors.js';
import type { LockHandle } from '../core/contract/lock-handle.js';
import type { ElectionOptions } from '../election/election.js';
import { ELECTION_EXAMPLE, electionEntries } from '../election/options.js';
import { addCandidate } from './candidates.js';
import { watchInstances } from './stray-candidate.js';
import { connectionName } from './tokens.js';
import { wrapMethod } from './wrap-method.js';

/** The options of `@WhileLeader`. */
export interface WhileLeaderOptions extends ElectionOptions {
  /** The `name` of the module to campaign through. Without it, the unnamed module. */
  connection?: string;
}

const SCHEMA = optionsOf({ ...electionEntries, connection: v.optional(connectionName) }, ELECTION_EXAMPLE);

/**
 * Calls the method each time that this instance of the app becomes the leader for `name`. The handle's `signal` aborts
 * when the term ends, and the method must then return. The campaign starts and stops with the app.
 *
 * Beside `@Cron`, `@Interval` or `@Timeout` it is called at each tick instead, and only on the leader.
 *
 * @example
 * class Outbox {@WhileLeader('relay') async relay({ signal, token }: LockHandle) {}}
 *
 * @throws `ConfigError` where the class is defined, for a bad name or option, at bootstrap if it is no singleton,
 * and when a lazy module that provides it is loaded.
 */
export function WhileLeader(
  name: string,
  options: WhileLeaderOptions = {},
): <Method extends (handle: LockHandle) => unknown>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void {
  const { connection, ...checked } = check(SCHEMA, options, 'Options', checkName(name));
  return wrapMethod('@WhileLeader', connection, ({ method, label, clientOf, target, key }) => {
    if (typeof target === 'function')
      throw new ConfigError(`${label} is static, and @WhileLeader needs a method of a provider.`, { lockName: name });
    const options = { ...checked, label: checked.label ?? label };
    const candidate = { target, key, label, name, connection, clientOf, options };
    addCandidate(candidate);
    watchInstances(candidate);
    // Left as it is, so that a unit test can call it with a handle of its own.
    return method;
  });
}
