// The limit for a lone call: the library's own requests, sent with no library. They are recorded from the build, so
// they follow any change to the Lua or its arguments.
import { AsyncLocalStorage } from 'node:async_hooks';
import { Redis } from 'ioredis';

const PROBE = 'recorded-name';

/** Gives the requests that one uncontended `withLock` sends before its body, and those after. */
export async function recordLoneCall(locks) {
  // The first call sends whole scripts, and later ones their hashes.
  await locks.withLock(PROBE, () => undefined);
  const sent = [];
  const { sendCommand } = Redis.prototype;
  Redis.prototype.sendCommand = function (command, ...rest) {
    const args = command.args.map(String);
    if (args.some((arg) => arg.includes(PROBE))) sent.push({ command: command.name, args });
    return sendCommand.call(this, command, ...rest);
  };
  try {
    return { acquire: await locks.withLock(PROBE, () => sent.splice(0)), release: sent };
  } finally {
    Redis.prototype.sendCommand = sendCommand;
  }
}

/** Gives a `withLock` for one caller. The body gets a scope, as re-entry needs one. */
export async function replay({ acquire, release }, redis) {
  const scope = new AsyncLocalStorage();
  const rename = (requests, name) =>
    requests.map(({ command, args }) => [command, args.map((arg) => arg.replaceAll(PROBE, name))]);
  let current;
  async function withLock(name, body) {
    if (current?.name !== name) current = { name, acquire: rename(acquire, name), release: rename(release, name) };
    for (const [command, args] of current.acquire) await redis.call(command, args);
    const result = await scope.run(current, body);
    for (const [command, args] of current.release) await redis.call(command, args);
    return result;
  }

  // Twice, since a script may ignore a request that it has seen before.
  for (let i = 0; i < 2; i++) {
    const exists = () => redis.exists('replayed-name');
    if (!(await withLock('replayed-name', exists)) || (await exists()))
      throw new Error('the recorded requests do not take and free a lock');
  }
  return withLock;
}
