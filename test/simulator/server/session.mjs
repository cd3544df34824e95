import { world } from '../world/world.mjs';
import { describeCommand, describeReply, isGreeting } from './describe.mjs';

/** The server's end of one connection. It runs commands in order, and none while it is blocked. */
export class Session {
  channels = new Set();
  /** When the replica has this connection's latest write. */
  replicatedAt = 0;
  isOpen = true;
  #inbox = [];
  #isBlocked = false;

  /** `peer` is the client's socket. */
  constructor(server, peer) {
    Object.assign(this, { server, peer });
  }

  /** A packet's `beforeReply` is the network's chance to fail between the commands and their replies. */
  receive(packet) {
    if (!this.isOpen) return this.peer.reset();
    this.#inbox.push(packet);
    this.#work();
  }

  close() {
    this.isOpen = false;
    this.server.forget(this);
  }

  #work() {
    const { server } = this;
    while (this.isOpen && !this.#isBlocked && this.#inbox.length > 0) {
      if (world.now < server.stalledUntil) return this.#blockUntil(server.stalledUntil);
      const { commands, sentAt, beforeReply } = this.#inbox.shift();
      if (sentAt < server.wipedAt && (this.peer.isDeaf || this.peer.destroyed)) server.hasLostMarkers = true;
      const wait = commands.findIndex(({ name }) => name === 'wait');
      const now = wait < 0 ? commands : commands.slice(0, wait);
      const replies = server.execute(this, now);
      if (world.lines) now.forEach((command, i) => this.#trace(command, replies[i]));
      if (wait < 0) beforeReply?.();
      if (replies.length > 0) this.peer.send(replies.join(''));
      if (wait < 0) continue;
      this.#inbox.unshift({ commands: commands.slice(wait + 1), sentAt });
      this.#waitForReplica(commands[wait], beforeReply);
    }
  }

  #waitForReplica(command, beforeReply) {
    const [wanted, timeout] = command.args.slice(1).map(Number);
    const copiedAt = this.server.replica ? this.replicatedAt : Infinity;
    this.#blockUntil(wanted === 0 ? world.now : Math.min(copiedAt, world.now + timeout), () => {
      const reply = `:${Number(copiedAt <= world.now)}\r\n`;
      if (world.lines) this.#trace(command, reply);
      beforeReply?.();
      this.peer.send(reply);
    });
  }

  #blockUntil(time, then) {
    this.#isBlocked = true;
    world.at(Math.max(time, world.now), () => {
      this.#isBlocked = false;
      if (this.isOpen) then?.();
      this.#work();
    });
  }

  #trace(command, reply) {
    if (isGreeting(command)) return;
    const asked = describeCommand(command, this.server.sourceOf(command));
    world.trace(this.server.name, `${this.peer.name} ${asked} => ${describeReply(reply)}`);
  }
}
