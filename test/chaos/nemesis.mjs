import { setTimeout as sleep } from 'node:timers/promises';
import { adminOf, isMaster } from '../support/deployments.mjs';
import { until } from '../support/wait.mjs';
import { LEASE } from './fleet.mjs';
import { stamp } from './history.mjs';

const PAST_THE_LEASE = 1.5 * LEASE;

export const FAULTS = {
  kill: ({ fleet, victim }) => fleet.replace(victim),

  /** Picks a holder of the fenced lock between its read and its write. */
  async pause({ fleet, victim }) {
    const { child } = await new Promise((resolve) => {
      const timer = setTimeout(() => fleet.onRead(victim), 2 * LEASE);
      fleet.onRead = (reader) => {
        reader.child.kill('SIGSTOP');
        fleet.onRead = undefined;
        clearTimeout(timer);
        resolve(reader);
      };
    });
    await sleep(PAST_THE_LEASE);
    child.kill('SIGCONT');
  },

  async partition({ victim: { proxy } }) {
    proxy.blackHole();
    await sleep(PAST_THE_LEASE);
    proxy.heal();
  },

  async 'drop replies'({ victim: { proxy } }) {
    void proxy.dropReplyTo('acquire');
    void proxy.dropReplyTo('release');
    await sleep(LEASE / 4);
    void proxy.strand('acquire').then((deliver) => sleep(LEASE / 4).then(deliver));
  },

  async 'delay replies'({ victim: { proxy }, random }) {
    proxy.replyDelay = random() * 1.2 * LEASE;
    await sleep(LEASE);
    proxy.replyDelay = 0;
  },

  'flush scripts': ({ redis }) => redis.onMasters((admin) => admin.script('FLUSH')),

  /** Sentinel promotes the replica, and the old master comes back as its replica. */
  async 'kill master'({ redis, dataLosses }) {
    await redis.untilWatched();
    const [master] = await redis.masters();
    const heir = redis.servers.find((server) => server !== master);
    const from = stamp();
    await master.kill();
    await until(() => isMaster(heir), 30_000);
    dataLosses.push({ from, to: stamp() });
    master.args.splice(1, Infinity, '--replicaof', '127.0.0.1', String(heir.port));
    await master.start();
    await until(async () => (await adminOf(heir).role())[2].length === 1);
  },
};

/** Deals the faults in shuffled rounds, so that even a short run meets them all. Gives how often each struck. */
export async function wreak(names, seconds, context) {
  const { fleet, random } = context;
  const struck = Object.fromEntries(names.map((name) => [name, 0]));
  for (const end = performance.now() + seconds * 1000; performance.now() < end;) {
    for (const { name } of names.map((name) => ({ name, order: random() })).sort((a, b) => a.order - b.order)) {
      await sleep(LEASE * (0.3 + random() * 0.7));
      await FAULTS[name]({ ...context, victim: fleet.workers[Math.floor(random() * fleet.workers.length)] });
      struck[name]++;
    }
  }
  return struck;
}
