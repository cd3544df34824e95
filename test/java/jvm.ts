import { createInterface } from 'node:readline';
import { Config } from '../../lib/index.js';
import { killChild, spawnChild } from '../../scripts/redis-server.mjs';
import { classPathOf } from './redisson.mjs';

// Redisson 3.12's default codec reflects on the JDK as it starts.
const OPENS = ['lang', 'math', 'util', 'util.concurrent', 'net', 'text']
  .map((name) => `--add-opens=java.base/java.${name}=ALL-UNNAMED`)
  .concat('--add-opens=java.sql/java.sql=ALL-UNNAMED');

export const base64 = (text) => Buffer.from(text).toString('base64');

/** A JVM running the driver. It is configured by our own `toYAML`. */
export async function startJvm(version, options = undefined) {
  const args = [...OPENS, '-XX:TieredStopAtLevel=1', '-Xmx256m', '-cp', classPathOf(version), 'Driver'];
  const child = spawnChild('java', options ? [...args, base64(Config.toYAML(options))] : args);
  const calls = new Map();
  const answerTo = (id) =>
    new Promise((resolve, reject) => calls.set(id, { ok: resolve, error: (text) => reject(new Error(text)) }));
  let log = '';
  child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-4000)));
  child.on('close', () => calls.get(0).error(`Java did not start:\n${log}`));
  createInterface({ input: child.stdout }).on('line', (line) => {
    const [, id, outcome, value] = /^@ (\d+) (ok|error) (.*)/.exec(line) ?? [];
    calls.get(Number(id))?.[outcome](value);
  });
  await answerTo(0);

  const send = (...words) => {
    child.stdin.write(`${calls.size} ${words.join(' ')}\n`);
    return answerTo(calls.size);
  };
  let threads = 0;
  return {
    kill: () => killChild(child),
    /** A new Java thread, as a function of kind, name, method and arguments. */
    thread() {
      const name = `caller-${++threads}`;
      const isAsleep = async () => (await send('observer', 'asleep', name, '-')) === 'true';
      return Object.assign((...words) => send(name, ...words), { isAsleep });
    },
  };
}
