// Real Redis servers behind the published rules of hosted services. docs/internals/testing.md gives the sources.
import { createHash } from 'node:crypto';
import { Redis } from 'ioredis';
import { startRedis } from '../../scripts/redis-server.mjs';
import { deployment, stopAll } from './deployments.mjs';
import { slotOfKey, startFront } from './front.mjs';
import { times } from './wait.mjs';

const HOST = '127.0.0.1';

const refusal = (message) => ({ reply: new Error(message) });
const unknown = ({ name }) => refusal(`ERR unknown command '${name}'`);

export const without =
  (...names) =>
  (request) =>
    names.includes(request.name) ? unknown(request) : undefined;

export const only =
  (names, otherwise = unknown) =>
  (request) =>
    names.includes(request.name) ? undefined : otherwise(request);

export const answers = (name, subcommand, reply) => (request) => (request.is(name, subcommand) ? { reply } : undefined);

export const oneSlot =
  (message = "CROSSSLOT Keys in request don't hash to the same slot") =>
  ({ keys }) =>
    new Set(keys.map(slotOfKey)).size > 1 ? refusal(message) : undefined;

const needsKey =
  (message) =>
  ({ isScript, keys }) =>
    isScript && keys.length === 0 ? refusal(message) : undefined;

/** Says that it is a cluster of one node, at `host`. */
export const oneNodeCluster =
  (host = HOST, after = 0) =>
  (request) => {
    if (request.is('cluster', 'slots')) return { reply: [[0, 16383, [host, request.port, '1'.repeat(40)]]], after };
    return answers('info', 'cluster', '# Cluster\r\ncluster_enabled:1\r\n')(request);
  };

/** Runs `check`, a Lua body that sees `name` and `args` and may return a complaint, before each command in a script. */
function insideScripts(check, isExempt = () => false) {
  const guard = `local server = redis
    local function complaint(name, ...) local args = { ... } name = name:lower() ${check} end
    local redis = setmetatable({
      call = function(...) local no = complaint(...) if no then error(no, 0) end return server.call(...) end,
      pcall = function(...) local no = complaint(...) return no and { err = no } or server.pcall(...) end,
    }, { __index = server })\n`;
  const digest = (source) => createHash('sha1').update(source, 'latin1').digest('hex');
  const guarded = new Map();
  return ({ name, isScript, args: [script, ...rest] }) => {
    if (!isScript) return undefined;
    if (name === 'evalsha') return { args: [guarded.get(script) ?? script, ...rest] };
    if (isExempt(script)) return undefined;
    guarded.set(digest(script), digest(guard + script));
    return { args: [guard + script, ...rest] };
  };
}

const SINCE_6_2 = `blmove blmpop bzmpop copy expiretime getdel getex hexpire hpexpire hpttl hrandfield lmove lmpop
  pexpiretime sintercard smismember spublish ssubscribe sunsubscribe waitaof zdiff zdiffstore zinter zintercard zmpop
  zmscore zrandmember zrangestore zunion`.split(/\s+/);

const AS_REDIS_6_0 = `
  if (' ${SINCE_6_2.join(' ')} '):find(' ' .. name .. ' ', 1, true) then return 'ERR Unknown Redis command ' .. name end
  local most = ({ expire = 2, pexpire = 2, expireat = 2, pexpireat = 2, lpop = 1, rpop = 1, zrank = 2 })[name]
  if most and #args > most then return 'ERR wrong number of arguments for ' .. name end
  local newer = ({ zadd = ' gt lt ', set = ' get exat pxat ', zrange = ' byscore bylex rev limit ' })[name]
  for i = name == 'set' and 3 or 2, newer and #args or 0 do
    if newer:find(' ' .. tostring(args[i]):lower() .. ' ', 1, true) then return 'ERR syntax error in ' .. name end
  end`;

const DECLARED_KEYS_ONLY = `
  if name == 'time' or name == 'pubsub' or name:find('publish') then return end
  for i = 1, (name == 'del' or name == 'exists') and #args or 1 do
    local declared = false
    for _, key in ipairs(KEYS) do declared = declared or key == args[i] end
    if not declared then return 'ERR script tried accessing undeclared key' end
  end`;

const bySlot = (key) => slotOfKey(key) >> 13;

/** As a proxy's own hash may, it parts keys that share a slot, and keeps together those that share a hash tag. */
const byOwnHash = (key) =>
  createHash('md5')
    .update(/\{([^}]+)\}/.exec(key)?.[1] ?? key, 'latin1')
    .digest()[0] & 1;

const asCluster = (address) => ({ clusterServersConfig: { nodeAddresses: [address] } });

/** With `shardOf` there are two servers, and it picks one by a script's first key or another command's first argument. */
export const PROVIDERS = {
  upstash: () => ({ rules: [without('role', 'config'), answers('info', 'replication', '# Replication\r\n')] }),

  'redis-cloud': () => ({ shardOf: bySlot, rules: [without('role'), oneSlot()] }),

  alibaba: () => ({
    shardOf: bySlot,
    rules: [
      without('role', 'wait'),
      needsKey('ERR for redis cluster, eval/evalsha number of keys can not be negative or zero'),
      oneSlot('ERR eval/evalsha command keys must be in same slot'),
    ],
  }),

  'elasticache-serverless': () => ({
    optionsFor: asCluster,
    rules: [
      oneNodeCluster(),
      without('wait', 'config'),
      answers('role', undefined, ['master', 0, [[HOST, '0', '0']]]),
      needsKey('ERR Lua scripts without any input keys are not supported.'),
      oneSlot(),
      ({ args }) => (args.length > 3999 ? refusal('ERR too many arguments') : undefined),
    ],
  }),

  'azure-cache': () => ({ rules: [without('config', ...SINCE_6_2), insideScripts(AS_REDIS_6_0)] }),

  dragonfly: () => ({
    rules: [
      answers('role', undefined, ['master', []]),
      insideScripts(DECLARED_KEYS_ONLY, (script) => /^--!df flags=\S*allow-undeclared-keys/.test(script)),
    ],
  }),

  // The hardest kind to tell from one server: it refuses nothing, and passes on one shard's ROLE and INFO.
  'first-key-proxy': () => ({ shardOf: byOwnHash, rules: [] }),
};

export const ENVOY = { shardOf: byOwnHash, rules: [only(['ping', 'eval', 'evalsha'])] };

export const TWEMPROXY = { shardOf: byOwnHash, rules: [only(['ping', 'eval', 'evalsha'], () => ({ hangUp: true }))] };

/** A deployment whose clients go through the rules. Its own `redis` does not. */
export async function startProvider({ rules, shardOf = undefined, optionsFor = (address) => ({ address }) }) {
  const servers = await times(shardOf ? 2 : 1, () => startRedis());
  const route = ({ isScript, keys, args }) => servers[shardOf?.((isScript ? keys[0] : args[0]) ?? '') ?? 0].port;
  // A scan covers every shard, here in one page.
  const scanShards = ({ name, args: [, , match] }) =>
    shardOf && name === 'scan' ? { later: whole.keys(match).then((keys) => ['0', keys]) } : undefined;
  const [front, backDoor] = await Promise.all([
    startFront({ route, rules: [...rules, scanShards] }),
    startFront({ route }),
  ]);
  const redis = new Redis({ host: HOST, port: backDoor.port, protocol: 2, lazyConnect: true, disconnectTimeout: 0 });
  const options = async (proxy) => {
    if (!proxy) return optionsFor(front.url);
    const forwarded = `${HOST}:${await proxy.forward(front.port)}`;
    const given = optionsFor(`redis://${forwarded}`);
    if (given.clusterServersConfig) given.clusterServersConfig.natMap = { [`${HOST}:${front.port}`]: forwarded };
    return given;
  };
  const stop = () => {
    redis.disconnect();
    front.stop();
    backDoor.stop();
    return stopAll(servers);
  };
  const whole = deployment(servers, options, { front, redis, stop });
  return whole;
}
