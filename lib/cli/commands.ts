import { createInterface } from 'node:readline/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../config/settings.js';
import { printable, quote } from '../core/base/text.js';
import { isOutage } from '../core/contract/errors.js';
import type { Survey } from '../inspection/survey.js';
import { membersOf } from '../presence/deadlock/story.js';
import type { RedisTransport } from '../redis/transport.js';
import { findDeadlocks } from './deadlocks.js';
import { renderDeadlocks, renderJson, renderList, renderLock } from './render.js';

export const EXIT = { ok: 0, notHeld: 1, usage: 2, unavailable: 3, notALock: 4, declined: 5, deadlock: 6 };

const WATCH_INTERVAL = 1000;
/** Fields that change by themselves. */
const TIMES = new Set(['ttl', 'heldFor', 'waitedFor']);
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

interface Invocation {
  readonly transport: RedisTransport;
  readonly survey: Survey;
  readonly settings: Settings;
  readonly holder: string | undefined;
  readonly json: boolean;
  readonly yes: boolean;
}

const print = (text: string) => process.stdout.write(`${text}\n`);
export const tell = (text: string) => process.stderr.write(`${text}\n`);

export async function list({ survey, json }: Invocation, pattern = '*'): Promise<number> {
  const reports = await survey.list(pattern);
  print(json ? renderJson(reports) : renderList(reports));
  return EXIT.ok;
}

/** Redraws on a terminal. Elsewhere it prints a listing each time the holders or waiters change. */
export async function watch({ survey, settings, json }: Invocation, pattern = '*'): Promise<number> {
  const redraws = process.stdout.isTTY && !json;
  for (let shown: string | undefined; ; await sleep(WATCH_INTERVAL)) {
    try {
      const reports = await survey.list(pattern);
      const state = JSON.stringify(reports, (field, value: unknown) => (TIMES.has(field) ? 0 : value));
      const heading = `${redraws ? CLEAR_SCREEN : ''}${new Date().toISOString()}  ${settings.address}  ${printable(pattern)}`;
      if (redraws || state !== shown) print(json ? renderJson(reports) : `${heading}\n${renderList(reports)}\n`);
      shown = state;
    } catch (error) {
      if (!isOutage(error)) throw error;
      tell(error.message);
      shown = undefined;
    }
  }
}

export async function inspect({ survey, json }: Invocation, name: string): Promise<number> {
  const { report } = await survey.look(name);
  print(json ? renderJson(report) : renderLock(report));
  return report.holders.length > 0 ? EXIT.ok : EXIT.notHeld;
}

export async function unlock({ survey, holder, json, yes }: Invocation, name: string): Promise<number> {
  const { report, evict } = await survey.look(name, holder);
  const { length } = report.holders;
  const finish = (code: number, message: string) => {
    print(json ? renderJson({ ...report, unlocked: code === EXIT.ok }) : message);
    return code;
  };
  if (length === 0)
    return finish(EXIT.notHeld, `${quote(name)} is not held${holder === undefined ? '' : ` by ${quote(holder)}`}.`);
  if (!json) print(renderLock(report));
  else if (!yes) tell(renderLock(report));
  if (length > 1 && !yes) tell(`This removes all ${length} holders. Pass --holder to pick one.`);
  if (!yes && !(await confirm('Unlock it? Its holder may still be at work. [y/N] ')))
    return finish(EXIT.declined, 'Left locked. Pass --yes to skip the question.');

  if (await evict()) return finish(EXIT.ok, `Unlocked ${quote(name)}.`);
  return finish(EXIT.notHeld, 'That holder has gone meanwhile. Nothing was changed.');
}

export async function deadlocks({ transport, settings, json }: Invocation, pattern = '*'): Promise<number> {
  const cycles = await findDeadlocks({ transport, keyPrefix: settings.keyPrefix, pattern });
  print(json ? renderJson(cycles.map((cycle) => ({ cycle: membersOf(cycle) }))) : renderDeadlocks(cycles));
  return cycles.length > 0 ? EXIT.deadlock : EXIT.ok;
}

async function confirm(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin });
  process.stderr.write(question);
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!process.stdin.isTTY) tell('');
  return !answer.done && /^y(es)?$/i.test(answer.value.trim());
}
