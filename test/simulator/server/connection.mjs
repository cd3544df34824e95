import { once } from 'node:events';
import { readSync, writeSync } from 'node:fs';
import { createConnection } from 'node:net';
import { bulk, encode } from './resp.mjs';

const BARRIER = encode(['echo', 'end of batch']);
const BARRIER_REPLY = bulk('end of batch');
const MESSAGE = `>3\r\n${bulk('message')}`;
const buffer = Buffer.alloc(1 << 16);

/** A blocking connection to the real Redis. It speaks RESP3, so that it can subscribe and still run commands. */
export class BlockingConnection {
  #socket;
  #text = '';
  #at = 0;

  static async open(path) {
    const socket = createConnection({ path }).pause();
    await once(socket, 'connect');
    return new BlockingConnection(socket);
  }

  constructor(socket) {
    this.#socket = socket.unref();
    socket._handle.readStop();
    socket._handle.setBlocking(true);
    this.exchange(encode(['hello', 3]));
  }

  /** Sends commands, and gives their replies and the messages that came meanwhile, all as RESP2. */
  exchange(bytes) {
    const { fd } = this.#socket._handle;
    // Messages may follow the reply of the command that published them, so one more reply marks the end.
    writeSync(fd, bytes + BARRIER, null, 'latin1');
    [this.#text, this.#at] = ['', 0];
    while (!this.#text.endsWith(BARRIER_REPLY)) {
      const length = readSync(fd, buffer, 0, buffer.length, null);
      if (length === 0) throw new Error('redis-server has died');
      this.#text += buffer.toString('latin1', 0, length);
    }
    const [replies, messages] = [[], []];
    while (this.#at < this.#text.length - BARRIER_REPLY.length) {
      (this.#text.startsWith(MESSAGE, this.#at) ? messages : replies).push(this.#readFrame());
    }
    return { replies, messages };
  }

  #readFrame() {
    const [text, start] = [this.#text, this.#at];
    const end = text.indexOf('\r', start);
    const head = text.slice(start + 1, end);
    this.#at = end + 2;
    switch (text[start]) {
      case '_':
        return '$-1\r\n';
      case ',':
        return bulk(head);
      case '=':
      case '$':
        this.#at += Number(head) + 2;
        return `$${text.slice(start + 1, this.#at)}`;
      case '%':
        return this.#readList(2 * head);
      case '*':
      case '~':
      case '>':
        return this.#readList(Number(head));
      default:
        return text.slice(start, this.#at);
    }
  }

  #readList(length) {
    let list = `*${length}\r\n`;
    for (let i = 0; i < length; i++) list += this.#readFrame();
    return list;
  }
}
