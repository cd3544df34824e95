import { createHash } from 'node:crypto';
import { world } from '../world/world.mjs';
import { Channels } from './channels.mjs';
import { Replica } from './replica.mjs';
import { bulk, decode } from './resp.mjs';
import { Session } from './session.mjs';

/** The real answer has memory figures, which differ from run to run. */
const INFO = bulk('redis_mode:standalone\r\nrole:master\r\ncluster_enabled:0\r\nmaxmemory_policy:noeviction\r\n');
const NO_SCRIPT = '-NOSCRIPT No matching script. Please use EVAL.\r\n';
const PREFIX = /red\d:/;
const shas = new Map();

function shaOf(source) {
  if (!shas.has(source)) shas.set(source, createHash('sha1').update(source, 'latin1').digest('hex'));
  return shas.get(source);
}

/**
 * A Redis as its clients see it. Data commands and scripts go to the real one, which several can share by `prefix`.
 * Connections, the script cache and the replica are kept here, so that they can fail on cue.
 */
export class SimulatedServer {
  sessions = new Set();
  scripts = new Map();
  downUntil = 0;
  stalledUntil = 0;
  /** When it last lost its data. */
  wipedAt = -Infinity;
  /** A request that its client had given up on has come after a wipe, when no marker was left to refuse it. */
  hasLostMarkers = false;
  /** Called with the commands that have just run on the real Redis. */
  onExecuted;

  constructor(redis, { name, port, prefix, hasReplica }) {
    Object.assign(this, { redis, name, port, prefix });
    this.channels = new Channels(redis);
    this.replica = hasReplica ? new Replica() : undefined;
  }

  /** `undefined` if it refuses the connection. */
  accept(peer) {
    if (world.now < this.downUntil) return undefined;
    const session = new Session(this, peer);
    this.sessions.add(session);
    return session;
  }

  forget(session) {
    this.sessions.delete(session);
    this.channels.change(session, 'unsubscribe', [...session.channels]);
  }

  wipe() {
    const keys = this.redis.call('keys', '*').filter((key) => (PREFIX.exec(key)?.[0] ?? '') === this.prefix);
    // Data is lost also while clients' writes are refused.
    const [, minReplicas] = this.redis.call('config', 'get', 'min-replicas-to-write');
    this.redis.call('config', 'set', 'min-replicas-to-write', 0);
    if (keys.length > 0) this.redis.call('del', ...keys);
    this.redis.call('config', 'set', 'min-replicas-to-write', minReplicas);
    this.wipedAt = world.now;
  }

  sourceOf({ name, args }) {
    return name === 'eval' ? args[1] : this.scripts.get(args[1]);
  }

  /** Gives each command's reply. Neighbours that the real Redis must run go to it together. */
  execute(session, commands) {
    const replies = [];
    let batch = [];
    const flush = () => {
      if (batch.length > 0) replies.push(...this.#forward(session, batch));
      batch = [];
    };
    for (const command of commands) {
      const answer = this.#ownAnswer(session, command);
      if (answer) {
        flush();
        replies.push(answer());
      } else {
        batch.push(command);
      }
    }
    flush();
    return replies;
  }

  #ownAnswer(session, { name, args }) {
    switch (name) {
      case 'eval':
        return void this.scripts.set(shaOf(args[1]), args[1]);
      case 'evalsha':
        return this.scripts.has(args[1]) ? undefined : () => NO_SCRIPT;
      case 'subscribe':
      case 'unsubscribe':
        return () => this.channels.change(session, name, args.slice(1));
      case 'ping':
        return () => (session.channels.size > 0 ? `*2\r\n${bulk('pong')}${bulk('')}` : '+PONG\r\n');
      case 'role':
        return () => `*3\r\n${bulk('master')}:0\r\n${this.replica ? '*1\r\n*0\r\n' : '*0\r\n'}`;
      case 'info':
        return () => INFO;
    }
  }

  #forward(session, commands) {
    const { replies, messages } = this.redis.exchange(commands.map(({ bytes }) => bytes).join(''));
    if (this.replica) session.replicatedAt = this.replica.noteWrite();
    this.onExecuted?.(commands);
    for (const message of messages) {
      for (const listener of this.channels.listenersOf(decode(message)[1])) listener.peer.sendMessage(message);
    }
    return replies;
  }
}
