import { createHash } from 'node:crypto';
import { luaTagOf } from './keys.js';
import { helpersFor } from './lua-helpers.js';

export type Reply = number | string | Reply[];

/** Builds a name from the main key's tag and the operation's first argument. */
type Naming = (tag: string, id: string) => string;

export interface Definition {
  /** The Lua names of its keys. The first is the main key; on a cluster the others share its slot. */
  readonly keys: readonly string[];
  readonly args?: readonly string[];
  /**
   * More keys, by their Lua names. The script builds their names itself, which costs Node and Redis far less than
   * sending them. They are declared too where the server needs that.
   */
  readonly helperKeys?: Readonly<Record<string, Naming>>;
  /** Channels whose names the script builds in the same way. */
  readonly channels?: Readonly<Record<string, Naming>>;
  /** A function body. It must return a number, a string or a list of those. */
  readonly lua: string;
  /**
   * Lua that runs before `lua`, and returns if the case is the commonest one. Alone, it runs before the other helpers
   * are defined and with no error handler. So it should `try` each command that may fail, and leave the error to `lua`.
   */
  readonly shortcut?: string;
  /** It is sent ahead of other acquires. */
  readonly isUrgent?: boolean;
  /** It can hand something out, so it goes where replicas can be asked to confirm it. */
  readonly grants?: boolean;
  /**
   * It is not safe to repeat, so its reply (a number) is kept under one more key, and a repeat gets that.
   * The transport adds that key after `keys`, and its lifetime after `args`.
   */
  readonly once?: boolean;
  /** It reaches keys that are not among `keys`, though in their slot. Some servers must be told so. */
  readonly undeclaredKeys?: boolean;
  /** Its arguments hold a result, which can be large. So it goes on a connection that locks do not use. */
  readonly carriesResult?: boolean;
  /**
   * Its reply can hold a result: this field of the hash with this Lua name. It goes on that connection too, and no
   * replica answers it. The transport adds one argument, the most bytes that it has room for, or 0 for any number.
   */
  readonly returnsResult?: { readonly hash: string; readonly field: string };
  /**
   * A command that replies as `lua` does, given the one key and then `args`. It is sent when nothing shares the call,
   * if the server has it. It must count as a write, so that no replica answers it.
   */
  readonly command?: { readonly name: string; readonly args: readonly string[] };
}

export interface Script {
  readonly source: string;
  readonly sha: string;
}

export interface Operation extends Definition {
  readonly name: string;
  /** Runs any sequence of the operations that were defined together. */
  readonly script: Script;
  /** Runs this operation once, which costs Node and Redis less. */
  readonly loneScript: Script;
}

/** How releases are announced. It is each script call's first argument. */
export type Publishing = 'plain' | 'sharded' | 'both';

/** Opens the reply of an operation that raised an error. */
export const FAILED = '!';

/** Opens the reply of an operation that did not run, for want of room for its result. The size follows. */
export const TOO_LARGE = '#';

/** Dragonfly reads this if it is the very first line. To Redis it is a comment. */
const ALLOW_UNDECLARED_KEYS = '--!df flags=allow-undeclared-keys\n';

const PRELUDE = `
local call, try = redis.call, redis.pcall

-- Returns how many clients heard. Being refused pub/sub must not fail a release.
local publishing, tonumber = ARGV[1], tonumber
local function publish(channel, message)
  local plain = publishing ~= 'sharded' and tonumber(try('publish', channel, message)) or 0
  local sharded = publishing ~= 'plain' and tonumber(try('spublish', channel, message)) or 0
  return plain > sharded and plain or sharded
end

-- Read once for each script call, which takes no time to speak of.
local started_at
local function clock()
  if not started_at then
    local time = call('time')
    started_at = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return started_at
end

-- Never shortens, so a request that comes late does no harm.
local function lengthen(key, lease)
  if call('pttl', key) < tonumber(lease) then call('pexpire', key, lease) end
end

local function conflict(problem)
  error('WRONGTYPE ' .. problem, 0)
end

-- Only a write shows a replica for what it is. This one changes nothing, and any other refusal of it does not matter.
-- A full Redis refuses it too, where after a write that it allows it would let the script add data.
local is_master
local function refuse_replica(hash)
  local field = not is_master and call('hkeys', hash)[1]
  if not field then return end
  local reply = redis.pcall('hsetnx', hash, field, '')
  if type(reply) == 'table' and reply.err:find('READONLY') then error(reply.err, 0) end
  -- On Kvrocks a key can expire during a script.
  if reply == 1 then call('hdel', hash, field) end
  is_master = true
end

local function once(operation, request, memory, ...)
  local reply = tonumber(call('get', request))
  if reply then return reply end
  reply = operation(...)
  call('set', request, reply, 'px', memory)
  return reply
end
`;

const REPLY = `ok and reply or { '${FAILED}', type(reply) == 'table' and reply.err or tostring(reply) }`;

type Named = Definition & { readonly name: string };

/**
 * Lua that builds the helper names that `lua` uses. Each `Naming` is given Lua's own concatenation, so a name is
 * defined only once.
 */
function buildNames({ keys, args = [], helperKeys, channels }: Definition, lua: string): string {
  const splice = (variable: string) => `' .. ${variable} .. '`;
  const names = Object.entries({ ...helperKeys, ...channels }).map(([variable, naming]) =>
    `local ${variable} = '${naming(splice('tag'), splice(args[0]))}'`.replace(/ \.\. ''$/, ''),
  );
  return `${helpersFor(lua, [`local tag = ${luaTagOf(keys[0])}`, ...names].join('\n'))}\n${lua}`;
}

function guardResult(definition: Definition): Definition {
  if (!definition.returnsResult) return definition;
  const { hash, field } = definition.returnsResult;
  const guard = `refuse_replica(${hash})
    local result_size = room ~= '0' and call('hstrlen', ${hash}, '${field}')
    if result_size and result_size > tonumber(room) then return { '${TOO_LARGE}', result_size } end`;
  return { ...definition, args: [...(definition.args ?? []), 'room'], lua: `${guard}\n${definition.lua}` };
}

function declare(operation: Named): string {
  const { name, keys, args = [], shortcut, lua } = operation;
  const first = shortcut ? `do\n${buildNames(operation, shortcut)}\nend\n` : '';
  return `local function op_${name}(${[...keys, ...args].join(', ')})\n${first}${buildNames(operation, lua)}\nend`;
}

/** A block that runs the shortcut of an operation that is sent alone. */
function shortcutOf(operation: Named, helpers: string): string {
  const { keys, args = [], shortcut } = operation;
  if (!shortcut) return '';
  const inputs = [
    ...keys.map((key, i) => `local ${key} = KEYS[${i + 1}]`),
    ...args.map((arg, i) => `local ${arg} = ARGV[${i + 2}]`),
  ];
  const body = buildNames(operation, shortcut);
  return `do\n${helpersFor(body, `${helpers}\n${inputs.join('\n')}`)}\n${body}\nend\n`;
}

/** Lua that runs the operation and catches its errors. `key` and `arg` say where its inputs are, counting from 0. */
function invoke(
  { name, keys, args = [], once }: Named,
  key: (i: number) => string,
  arg: (i: number) => string,
): string {
  const callee = once ? ['once', `op_${name}`, key(keys.length), arg(args.length)] : [`op_${name}`];
  return `pcall(${[...callee, ...keys.map((_, i) => key(i)), ...args.map((_, i) => arg(i))].join(', ')})`;
}

/** KEYS holds the operation's keys, and its arguments start at ARGV[2]. */
function runAlone(operation: Named): string {
  const key = (i: number) => `KEYS[${i + 1}]`;
  const arg = (i: number) => `ARGV[${i + 2}]`;
  return `local ok, reply = ${invoke(operation, key, arg)}\nreturn ${REPLY}`;
}

/**
 * KEYS holds each operation's keys in order, and ARGV[2] each one's name and arguments, as strings. That is one JSON
 * list because ioredis spends longer on an argument than Redis does on decoding it.
 */
function runBatch(operations: readonly Named[]): string {
  const key = (i: number) => `KEYS[k + ${i}]`;
  const arg = (i: number) => `values[a + ${i + 1}]`;
  const branches = operations.map((operation) => {
    const { name, keys, args = [], once } = operation;
    const extra = once ? 1 : 0;
    return `if values[a] == '${name}' then
    ok, reply = ${invoke(operation, key, arg)}
    k, a = k + ${keys.length + extra}, a + ${args.length + 1 + extra}`;
  });
  return `local values, replies, count, k, a = cjson.decode(ARGV[2]), {}, 0, 1, 1
local pcall, KEYS = pcall, KEYS
while values[a] do
  local ok, reply
  ${branches.join('\n  else')}
  else return redis.error_reply('ERR unknown operation') end
  count = count + 1
  replies[count] = ${REPLY}
end
return replies`;
}

function assemble(helpers: string, operations: readonly Named[], main: string, first = ''): Script {
  const flags = operations.some(({ undeclaredKeys }) => undeclaredKeys) ? ALLOW_UNDECLARED_KEYS : '';
  const body = [...operations.map(declare), main].join('\n');
  const source = `${flags}${first}${helpersFor(body, helpers)}\n${body}`;
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

/**
 * Makes the scripts for a group of operations: one for batches, in which each is shielded from the others' errors,
 * and one for each operation alone. Every helper must be a `local` statement that starts at the left margin.
 * An operation named `renew` is sent ahead of all others.
 */
export function defineScript<Name extends string>(
  helpers: string,
  definitions: Record<Name, Definition>,
): Record<Name, Operation> {
  const named = Object.entries<Definition>(definitions).map(([name, definition]) => ({
    ...guardResult(definition),
    name,
  }));
  const all = `${PRELUDE}\n${helpers}`;
  const script = assemble(all, named, runBatch(named));
  const alone = (operation: Named) =>
    assemble(all, [{ ...operation, shortcut: undefined }], runAlone(operation), shortcutOf(operation, all));
  const operations = named.map((operation) => [operation.name, { ...operation, script, loneScript: alone(operation) }]);
  return Object.fromEntries(operations) as Record<Name, Operation>;
}
