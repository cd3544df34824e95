import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const OPERATIONS = {
  acquire: /"(acquire|read|write)"/,
  release: /"release(ByIds)?"/,
  subscribe: /\r\ns?subscribe\r\n/,
  // A lone read of a single flight's result is the one operation that goes as a plain command.
  script: /\r\n(eval(sha)?|hgetex)\r\n/g,
};

/** A trap is set for an operation or command by its name, or for a pattern in one socket write. */
function patternOf(operation) {
  if (operation instanceof RegExp) return operation;
  return OPERATIONS[operation] ?? new RegExp(`"${operation}"|\r\n${operation}\r\n`);
}

/** The operation that each lone script runs, by the script's hash. */
const loneScripts = new Map();

/** A batch names its operations in quotes. This does the same for lone scripts, whose source is always sent first. */
function loneOperationsIn(text) {
  const names = [];
  for (const match of text.matchAll(/\r\neval(sha)?\r\n\$(\d+)\r\n/g)) {
    const start = match.index + match[0].length;
    const script = text.slice(start, start + Number(match[2]));
    const sha = match[1] ? script : createHash('sha1').update(script, 'latin1').digest('hex');
    const [, name] = /^local ok, reply = pcall\((?:once, )?op_(\w+)/m.exec(script) ?? [];
    if (name) loneScripts.set(sha, name);
    if (loneScripts.has(sha)) names.push(loneScripts.get(sha));
  }
  return JSON.stringify(names);
}

/** Sits between a client and Redis servers on loopback, and breaks the network on request. */
export class FaultProxy {
  /** Script calls that clients have sent. */
  requests = 0;
  /** Connections turned away by `refuse`. */
  refusals = 0;
  replyDelay = 0;
  /** The most bytes that a connection carries to Redis in 10 ms. */
  bandwidth = Infinity;
  /** Drops pub/sub messages. */
  muted = false;
  #listeners = [];
  #pipes = new Set();
  #traps = [];
  #holding = false;
  #refusing = false;

  /** Resolves to a port that leads to `target`. */
  async forward(target) {
    const listener = createServer({ noDelay: true }, (client) => this.#accept(client, target)).listen(0, '127.0.0.1');
    this.#listeners.push(listener);
    await once(listener, 'listening');
    return listener.address().port;
  }

  /** The next such request runs, and then its connection breaks before the reply. */
  dropReplyTo(operation) {
    return this.#trap(operation, (pipe, request, done) => {
      pipe.onReply = () => {
        pipe.cut();
        done();
      };
      pipe.server.write(request);
    });
  }

  /** The next such request runs, and nothing more comes back on its connection. */
  swallowReplyTo(operation) {
    return this.#trap(operation, (pipe, request, done) => {
      pipe.onReply = () => done();
      pipe.server.write(request);
    });
  }

  /** The next such request runs, and its reply waits for the function that this resolves to. */
  holdReplyTo(operation) {
    return this.#trap(operation, (pipe, request, done) => {
      const held = [];
      pipe.onReply = (reply) => {
        held.push(reply);
        done(() => {
          pipe.onReply = undefined;
          pipe.client.write(Buffer.concat(held));
        });
      };
      pipe.server.write(request);
    });
  }

  /** The next such request is held up while its connection breaks. Resolves to a function that delivers it, late. */
  strand(operation) {
    return this.#trap(operation, (pipe, request, done) => {
      pipe.stranded = true;
      pipe.client.destroy();
      done(
        () =>
          new Promise((answered) => {
            pipe.onReply = answered;
            pipe.server.write(request);
          }),
      );
    });
  }

  /** Nothing passes until `heal`, which delivers what was sent meanwhile. */
  blackHole() {
    this.#holding = true;
    for (const { client, server } of this.#pipes) [client, server].forEach((socket) => socket.pause());
  }

  /** Breaks every connection, and each new one until `heal`. */
  refuse() {
    this.refuseNewConnections();
    this.cut();
  }

  refuseNewConnections() {
    this.#refusing = true;
  }

  heal() {
    this.#holding = this.#refusing = false;
    for (const { client, server } of this.#pipes) [client, server].forEach((socket) => socket.resume());
  }

  cut() {
    for (const pipe of this.#pipes) pipe.cut();
  }

  cutSubscribers() {
    for (const pipe of this.#pipes) if (pipe.subscribes) pipe.cut();
  }

  get connections() {
    return this.#pipes.size;
  }

  close() {
    for (const listener of this.#listeners) listener.close();
    this.cut();
  }

  #trap(operation, spring) {
    return new Promise((done) => this.#traps.push({ pattern: patternOf(operation), spring, done }));
  }

  #accept(client, target) {
    if (this.#refusing) {
      this.refusals++;
      return void client.destroy();
    }
    const server = connect({ port: target, host: '127.0.0.1', noDelay: true });
    const cut = () => {
      client.destroy();
      server.destroy();
      this.#pipes.delete(pipe);
    };
    const pipe = { client, server, cut, lastRequest: Promise.resolve(), lastReply: Promise.resolve() };
    this.#pipes.add(pipe);
    client.on('data', (request) => this.#onRequest(pipe, request)).on('close', () => pipe.stranded || server.end());
    server.on('data', (reply) => this.#onReply(pipe, reply)).on('close', () => pipe.lastReply.then(cut));
    for (const socket of [client, server]) {
      socket.on('error', () => undefined);
      if (this.#holding) socket.pause();
    }
  }

  #onRequest(pipe, request) {
    const text = request.toString('latin1');
    this.requests += text.match(OPERATIONS.script)?.length ?? 0;
    pipe.subscribes ||= OPERATIONS.subscribe.test(text);
    const operations = text + loneOperationsIn(text);
    const index = this.#traps.findIndex(({ pattern }) => pattern.test(operations));
    if (index < 0) return this.#deliver(pipe, request);
    const [{ spring, done }] = this.#traps.splice(index, 1);
    spring(pipe, request, done);
  }

  #deliver(pipe, request) {
    const { bandwidth } = this;
    if (bandwidth === Infinity) return void pipe.server.write(request);
    for (let start = 0; start < request.length; start += bandwidth) {
      const part = request.subarray(start, start + bandwidth);
      const delay = (10 * part.length) / bandwidth;
      pipe.lastRequest = pipe.lastRequest.then(() => sleep(delay)).then(() => pipe.server.write(part));
    }
  }

  #onReply(pipe, reply) {
    if (pipe.onReply) return pipe.onReply(reply);
    if (this.muted && /^\*3\r\n\$\d\r\ns?message\r\n/.test(reply.toString('latin1'))) return;
    const due = this.replyDelay > 0 && new Promise((resolve) => setTimeout(resolve, this.replyDelay));
    pipe.lastReply = pipe.lastReply.then(() => due).then(() => pipe.client.write(reply));
  }
}
