import { AsyncResource } from 'node:async_hooks';
import { Duplex } from 'node:stream';
import { describeReply } from '../server/describe.mjs';
import { parseCommands } from '../server/resp.mjs';
import { random } from '../world/random.mjs';
import { timers } from '../world/timers.mjs';
import { PHASE, world } from '../world/world.mjs';
import { Pipe } from './pipe.mjs';

const socketError = (call, code) => Object.assign(new Error(`${call} ${code}`), { code });
const isAscii = (chunk) => typeof chunk === 'string' && Buffer.byteLength(chunk) === chunk.length;

/** What ioredis gets in place of a TCP socket. */
export class SimulatedSocket extends Duplex {
  connecting = true;
  bytesRead = 0;
  /** Nothing more reaches the client. */
  isDeaf = false;
  /** Nothing more reaches the server. */
  isSevered = false;
  session;
  #process = world.process;
  #context = new AsyncResource('Socket');
  #up = new Pipe(world.process, 'up');
  #down = new Pipe(world.process, 'down');
  #packet;
  #timeout;

  constructor(name, server) {
    super({ decodeStrings: false, allowHalfOpen: false });
    this.name = name;
    this.#process.sockets.add(this);
    this.#up.put(() => {
      this.session = server.accept(this);
      this.#toClient(() => {
        if (!this.session) return this.destroy(socketError('connect', 'ECONNREFUSED'));
        this.connecting = false;
        this.emit('connect');
      });
    });
  }

  send(bytes) {
    this.#toClient(() => {
      this.bytesRead += bytes.length;
      this.push(bytes, 'latin1');
    });
  }

  sendMessage(bytes) {
    if (this.#process.network.losesMessage(this)) return;
    if (world.lines) world.trace(this.session.server.name, `${this.name} is sent ${describeReply(bytes)}`);
    this.send(bytes);
  }

  /** Tells the client that the connection is gone. */
  reset() {
    this.#toClient(() => this.destroy(random.chance(0.5) ? socketError('read', 'ECONNRESET') : undefined));
    this.isDeaf = true;
  }

  /** Tells the server, after whatever is still on its way there. */
  hangUp() {
    this.#process.sockets.delete(this);
    timers.clearTimeout(this.#timeout);
    if (!this.isSevered) this.#up.put(() => this.session?.close());
    this.isSevered = true;
  }

  _write(chunk, _encoding, done) {
    const commands = parseCommands(isAscii(chunk) ? chunk : Buffer.from(chunk).toString('latin1'));
    // What one event writes mostly travels together.
    if (this.#packet?.event === world.events && !random.chance(0.05)) {
      this.#packet.commands.push(...commands);
    } else {
      const packet = { event: world.events, sentAt: world.now, commands, delay: 0, beforeReply: undefined };
      this.#packet = packet;
      this.#process.network.tamperWith(packet, this);
      if (!this.isSevered) this.#up.put(() => this.session?.receive(packet), packet.delay);
    }
    done();
  }

  _read() {}

  _destroy(error, done) {
    world.trace(this.#process.name, `closes ${this.name}`);
    this.hangUp();
    world.at(world.now + 0.01, () => this.#context.runInAsyncScope(done, null, error), this.#process, PHASE.immediates);
  }

  setTimeout(ms, callback) {
    timers.clearTimeout(this.#timeout);
    if (callback) this.once('timeout', callback);
    if (ms) this.#timeout = timers.setTimeout(() => this.emit('timeout'), ms);
    return this;
  }

  setNoDelay = () => this;
  setKeepAlive = () => this;
  ref = () => this;
  unref = () => this;

  #toClient(action) {
    if (!this.isDeaf) this.#down.put(() => this.destroyed || this.#context.runInAsyncScope(action));
  }
}
