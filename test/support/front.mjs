// A Redis endpoint on loopback that applies rules of its own, and passes the rest to real servers.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import slotOf from 'cluster-key-slot';

const HOST = '127.0.0.1';
const ignore = () => undefined;

/** Where the RESP2 value at `start` ends, or -1 while it is incomplete. Its bulk strings are added to `strings`. */
function endOfValue(text, start, strings) {
  let position = start;
  for (let due = 1; due > 0; due--) {
    const lineEnd = text.indexOf('\r\n', position);
    if (lineEnd < 0) return -1;
    const type = text[position];
    const size = Number(text.slice(position + 1, lineEnd));
    position = lineEnd + 2;
    if (type === '*') due += Math.max(size, 0);
    if (type !== '$' || size < 0) continue;
    strings.push(text.slice(position, position + size));
    position += size + 2;
  }
  return position <= text.length ? position : -1;
}

/** Text here is Latin-1, so that one character is one byte. */
function readValues(socket, onValue) {
  let text = '';
  socket.setEncoding('latin1').on('data', (chunk) => {
    text += chunk;
    let start = 0;
    for (;;) {
      const strings = [];
      const end = endOfValue(text, start, strings);
      if (end < 0) break;
      onValue(strings, text.slice(start, end));
      start = end;
    }
    text = text.slice(start);
  });
}

function serialize(value) {
  if (value instanceof Error) return `-${value.message}\r\n`;
  if (Array.isArray(value)) return `*${value.length}\r\n${value.map(serialize).join('')}`;
  return typeof value === 'number' ? `:${value}\r\n` : `$${value.length}\r\n${value}\r\n`;
}

/** Writes made in one tick leave together, as they would from a server. */
function write(socket, text) {
  if (!socket.writableCorked) {
    socket.cork();
    process.nextTick(() => socket.uncork());
  }
  socket.write(text, 'latin1');
}

export const slotOfKey = (key) => slotOf(Buffer.from(key, 'latin1'));

/** One command, as a rule sees it. */
class Request {
  constructor([name, ...args], port) {
    this.name = name.toLowerCase();
    this.args = args;
    this.port = port;
    this.isScript = this.name === 'eval' || this.name === 'evalsha';
    this.keys = this.isScript ? args.slice(2, 2 + Number(args[1])) : [];
  }

  is(name, subcommand) {
    return this.name === name && this.args[0]?.toLowerCase() === subcommand;
  }
}

/** One client's connection. Replies go back in the order of the commands, whoever gives them. */
class Session {
  #links = new Map();
  #replies = [];

  constructor(client, front) {
    this.client = client;
    this.front = front;
    readValues(client, (words, raw) => this.#handle(new Request(words, client.localPort), raw));
    client.on('error', ignore).on('close', () => this.#links.forEach(({ socket }) => socket.end()));
  }

  #handle(request, raw) {
    const verdict = this.front.rules.reduce((first, rule) => first ?? rule(request), undefined) ?? {};
    if (verdict.hangUp) return void this.client.end();
    const reply = { text: undefined };
    this.#replies.push(reply);
    if (verdict.later) return void verdict.later.then((value) => this.#answer(reply, serialize(value)));
    if (verdict.reply !== undefined) {
      const answer = () => this.#answer(reply, serialize(verdict.reply));
      return verdict.after ? void setTimeout(answer, verdict.after) : answer();
    }
    const link = this.#linkTo(this.front.route(request));
    link.awaited.push(reply);
    write(link.socket, verdict.args ? serialize([request.name, ...verdict.args]) : raw);
  }

  #linkTo(port) {
    if (this.#links.has(port)) return this.#links.get(port);
    const link = { socket: connect({ host: HOST, port, noDelay: true }), awaited: [] };
    link.socket.on('error', ignore).on('close', () => this.client.end());
    readValues(link.socket, ([first], raw) => {
      if (raw[0] === '*' && /^s?message$/.test(first)) write(this.client, raw);
      else this.#answer(link.awaited.shift(), raw);
    });
    this.#links.set(port, link);
    return link;
  }

  #answer(reply, text) {
    reply.text = text;
    while (this.#replies[0]?.text !== undefined) write(this.client, this.#replies.shift().text);
  }
}

/**
 * `route(request)` gives the port of the server for a command. The first of `rules` to give a verdict decides:
 * `{ reply, after? }` answers in the server's place, as does `{ later }` with a promise. `{ args }` changes the command,
 * and `{ hangUp: true }` closes.
 */
export async function startFront({ route, rules = [], tls = undefined }) {
  const clients = new Set();
  const front = { route, rules, serverNames: [] };
  const accept = (client) => {
    clients.add(client.on('close', () => clients.delete(client)));
    front.serverNames.push(client.servername);
    new Session(client.setNoDelay(true), front);
  };
  const listener = tls ? createTlsServer(tls, accept) : createServer(accept);
  await once(listener.listen(0, HOST), 'listening');
  const { port } = listener.address();
  const stop = () => {
    listener.close();
    for (const client of clients) client.destroy();
  };
  return Object.assign(front, { port, url: `redis://${HOST}:${port}`, stop });
}
