import { random } from '../world/random.mjs';
import { world } from '../world/world.mjs';
import { SimulatedSocket } from './socket.mjs';

/** What can befall one packet of requests. Each gives how long its effect lasts. */
export const PACKET_FAULTS = {
  'lost request'(packet, socket, longest) {
    const unnoticed = random.spread(1, longest);
    socket.isSevered = true;
    socket.reset();
    world.after(unnoticed, () => socket.session?.close());
    return unnoticed;
  },
  'lost reply'(packet, socket) {
    packet.beforeReply = () => {
      socket.reset();
      socket.session.close();
    };
    return 0;
  },
  silence(packet, socket) {
    packet.beforeReply = () => (socket.isDeaf = true);
    return 0;
  },
  'late request': (packet, socket, longest) => (packet.delay = random.spread(5, longest)),
  'late request on a cut connection'(packet, socket, longest) {
    socket.reset();
    return (packet.delay = random.spread(1, longest));
  },
};

/** Joins processes to servers, and decides the fate of each packet. */
export class Network {
  /** Packets meet faults only while this is set. */
  isRough = false;
  #sockets = 0;

  constructor(servers, weather, trouble) {
    Object.assign(this, { servers, weather, trouble });
  }

  connect({ port }) {
    const server = this.servers.find((each) => each.port === Number(port));
    return new SimulatedSocket(`${world.process.name}#${++this.#sockets}`, server);
  }

  /** A delay beyond the usual, in either direction. */
  spike(process) {
    if (!this.isRough || !random.chance(this.weather.spikes)) return 0;
    const delay = random.spread(1, this.weather.longestDelay);
    this.trouble.note('delay', process.name, delay);
    return delay;
  }

  tamperWith(packet, socket) {
    const { faultRate, faults, longestDelay } = this.weather;
    if (!this.isRough || !random.chance(faultRate)) return;
    const fault = random.pick(faults);
    this.trouble.note(fault, socket.name, PACKET_FAULTS[fault](packet, socket, longestDelay));
  }

  /** This goes on when other faults have stopped, since the library must live without messages. */
  losesMessage(socket) {
    const isLost = random.chance(this.weather.lostMessages);
    if (isLost) this.trouble.count('lost message', socket.name);
    return isLost;
  }
}
