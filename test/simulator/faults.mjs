// Faults that strike a process or a server. Those that strike one packet are in network/network.mjs.
import { RETRANSMIT } from './network/pipe.mjs';
import { random } from './world/random.mjs';
import { world } from './world/world.mjs';

/** The record of a run's faults, from which the invariants learn when the library has no excuse. */
export class Trouble {
  counts = {};
  /** When the effects of every fault so far are over. */
  until = -Infinity;

  count(fault, victim) {
    this.counts[fault] = (this.counts[fault] ?? 0) + 1;
    world.trace('FAULT', `${fault}: ${victim}`);
  }

  note(fault, victim, duration) {
    this.count(fault, duration > 0 ? `${victim}, for ${Math.round(duration)} ms` : victim);
    this.until = Math.max(this.until, world.now + duration);
  }
}

function restart(server, duration) {
  server.downUntil = Math.max(server.downUntil, world.now + duration);
  server.scripts.clear();
  for (const session of server.sessions) {
    // Some clients learn of it only when they next write.
    if (random.chance(0.8)) session.peer.reset();
    session.close();
  }
}

function refuseWrites(redis, setting, duration) {
  redis.call('config', 'set', setting, 1);
  world.after(duration, () => redis.call('config', 'set', setting, 0));
}

/** Each is given a victim of each sort and a duration, and uses what it needs. */
export const PROCESS_FAULTS = {
  cut({ process }) {
    for (const socket of process.sockets) {
      if (!socket.session || random.chance(0.3)) continue;
      socket.reset();
      if (random.chance(0.5)) socket.session.close();
      else socket.hangUp();
    }
  },
  partition({ process: { cutOffUntil }, duration }) {
    for (const way of random.pick([['up'], ['down'], ['up', 'down']])) {
      cutOffUntil[way] = Math.max(cutOffUntil[way], world.now + Math.max(duration - RETRANSMIT, duration / 10));
    }
  },
  pause: ({ process, duration }) => process.pause(duration),
  /** Time jumps between two readings of the clock, in the middle of the library's code. */
  freeze({ process, duration, fleet, trouble }) {
    let readings = random.integer(1, 20);
    process.onClockRead = () => {
      if (--readings > 0) return;
      process.onClockRead = undefined;
      trouble.note('frozen', 'everything', duration);
      world.now += duration;
      for (const each of fleet.processes) each.pausedUntil = Math.max(each.pausedUntil, world.now);
    };
  },
  kill: ({ process, fleet }) => fleet.kill(process),
  shutdown: ({ process, fleet }) => fleet.shutDown(process),
};

export const SERVER_FAULTS = {
  'script flush': ({ server }) => server.scripts.clear(),
  restart: ({ server, duration }) => restart(server, duration),
  'restart without data'({ server, duration }) {
    restart(server, duration);
    server.wipe();
  },
  eviction: ({ server }) => server.wipe(),
  stall: ({ server, duration }) => (server.stalledUntil = Math.max(server.stalledUntil, world.now + duration)),
  'full memory': ({ server, duration }) => refuseWrites(server.redis, 'maxmemory', duration),
  'too few replicas': ({ server, duration }) => refuseWrites(server.redis, 'min-replicas-to-write', duration),
  'lagging replica'({ server: { replica }, duration }) {
    replica.stalledUntil = Math.max(replica.stalledUntil, world.now + duration);
  },
};

const INSTANT = ['cut', 'freeze', 'kill', 'shutdown', 'script flush', 'eviction'];

export function scheduleFaults({ plan, fleet, servers, network, trouble }) {
  for (let i = 0; i < plan.shutdowns; i++) {
    world.after(random.spread(20, plan.span), () => fleet.shutDown(random.pick(fleet.processes)));
  }
  if (plan.isCalm) return;
  world.after(random.pick([0, 20]), () => (network.isRough = true));
  world.after(plan.span, () => {
    network.isRough = false;
    for (const process of fleet.processes) process.onClockRead = undefined;
  });
  for (let i = 0; i < plan.strikes; i++) {
    world.after(random.pick([random.spread, random.between])(20, plan.span), () => {
      const fault = random.pick(plan.faults);
      const [process, server] = [random.pick(fleet.processes), random.pick(servers)];
      const duration = random.spread(5, plan.longestFault);
      trouble.note(fault, (fault in PROCESS_FAULTS ? process : server).name, INSTANT.includes(fault) ? 0 : duration);
      (PROCESS_FAULTS[fault] ?? SERVER_FAULTS[fault])({ process, server, duration, fleet, trouble });
    });
  }
}
