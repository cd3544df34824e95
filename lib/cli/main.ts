#!/usr/bin/env node
import { parseArgs } from 'node:util';
import { settingsOf } from '../config/settings.js';
import { Config } from '../config/yaml/config.js';
import { messageOf, printable } from '../core/base/text.js';
import { ConfigError, LockConflictError } from '../core/contract/errors.js';
import { RedisInventory } from '../inspection/redis-inventory.js';
import { Survey } from '../inspection/survey.js';
import { RedisStore } from '../primitives/redis-store.js';
import { RedisTransport } from '../redis/transport.js';
import { deadlocks, EXIT, inspect, list, tell, unlock, watch } from './commands.js';

const HELP = `Shows and frees the locks of nestjs-redisson and Java Redisson.

Usage: nestjs-redisson <command> [options]

Commands:
  list [pattern]        One line per held lock or permit. The pattern is a Redis glob.
  watch [pattern]       The same, kept up to date until Ctrl-C.
  inspect <name>        A lock's holders, TTL, token and waiters.
  unlock <name>         Shows the holder, asks, removes it and wakes waiters.
  deadlocks [pattern]   Each cycle of calls that wait for one another.

Options:
  --address <url>   Where a single Redis is. Default $NESTJS_REDISSON_ADDRESS, or redis://127.0.0.1:6379
  --config <file>   A redisson.yaml, for any topology.
  --prefix <text>   The keyPrefix of the app.
  --holder <id>     For unlock: only this holder, as inspect shows it.
  --json            Print JSON; for watch, one line per change.
  -y, --yes         Unlock without asking.
  -h, --help        Show this text.

Exit codes: 0 done, 1 not held, 2 bad usage or config, 3 Redis unavailable, 4 not a lock, 5 declined,
6 deadlock found.
`;

const COMMANDS = new Map(Object.entries({ list, watch, inspect, unlock, deadlocks }));

const OPTIONS = {
  address: { type: 'string' },
  config: { type: 'string' },
  prefix: { type: 'string' },
  holder: { type: 'string' },
  json: { type: 'boolean', default: false },
  yes: { type: 'boolean', short: 'y', default: false },
  help: { type: 'boolean', short: 'h' },
} as const;

async function main(): Promise<number> {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  const { address, config, prefix, holder, json, yes, help } = values;
  if (help) {
    process.stdout.write(HELP);
    return EXIT.ok;
  }
  const command = COMMANDS.get(positionals[0]);
  if (!command || positionals.length > 2)
    throw new ConfigError(`Give one of ${[...COMMANDS.keys()].join(', ')}, and at most one name or pattern.`);
  if (positionals.length === 1 && (command === inspect || command === unlock))
    throw new ConfigError('Give the name of a lock.');
  if (holder !== undefined && command !== unlock) throw new ConfigError('--holder is for unlock.');
  if (address !== undefined && config !== undefined) throw new ConfigError('Give --address or --config, not both.');

  const options =
    config === undefined ? { address: address ?? process.env.NESTJS_REDISSON_ADDRESS } : Config.fromYAMLFile(config);
  const settings = settingsOf(prefix === undefined ? options : { ...options, keyPrefix: prefix });
  // An app's config may count a string as a holder, but there is nothing of it to show or to unlock.
  const transport = new RedisTransport({ ...settings, waitForStringLocks: false }, { warn: tell });
  const survey = new Survey(new RedisInventory(transport, new RedisStore(transport, settings)));
  try {
    await transport.ping();
    return await command({ transport, survey, settings, holder, json, yes }, positionals[1]);
  } finally {
    transport.close();
  }
}

function report(error: unknown): number {
  const isUsage = error instanceof ConfigError || (error as NodeJS.ErrnoException).code?.startsWith('ERR_PARSE_ARGS');
  tell(printable(messageOf(error)) + (isUsage ? '\nSee nestjs-redisson --help.' : ''));
  if (isUsage) return EXIT.usage;
  return error instanceof LockConflictError ? EXIT.notALock : EXIT.unavailable;
}

// The reader of a pipe, such as head, has all that it wants.
process.stdout.on('error', () => process.exit());

void main()
  .catch(report)
  .then((code) => (process.exitCode = code));
