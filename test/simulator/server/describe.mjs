// Commands and replies, as a trace shows them.
import { decode } from './resp.mjs';

const LONGEST = 260;
const shorten = (text) => text.replace(/redisson_|sim:|:[\w-]{12}(?=:\d)/g, '').slice(0, LONGEST);

export const describeReply = (bytes) => shorten(JSON.stringify(decode(bytes)));

/** A script goes by the name of its operation. The arguments of a batch name theirs. */
export function describeCommand({ name, args }, source) {
  if (!name.startsWith('eval')) return shorten(args.join(' '));
  const operations = [...(source ?? '').matchAll(/function op_(\w+)/g)].map((match) => match[1]);
  const title = operations.length > 1 ? 'batch' : (operations[0] ?? 'script');
  return shorten([title, args[3], ...args.slice(4 + Number(args[2]))].join(' '));
}

/** A new connection's questions would drown the rest. */
export const isGreeting = ({ name, args }) =>
  ['ping', 'role', 'info'].includes(name) || Boolean(args[3]?.startsWith('redisson_probe'));
