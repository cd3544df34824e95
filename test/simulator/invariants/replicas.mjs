import { world } from '../world/world.mjs';
import { majorityOf, pidOf, serversOf, storedHolders } from './stored.mjs';

export function replicaHasTheGrant({ plan, ledger, servers }, fail) {
  if (!plan.hasReplica) return {};
  /** For each server, when its replica has each holder's entry. */
  const copies = new Map(servers.map((server) => [server, new Map()]));
  const keyOf = (resource, { id }) => `${resource.name} ${id}`;
  const isChecked = ({ type }) => ['lock', 'red', 'permits'].includes(type);

  for (const [server, copiedAt] of copies) {
    server.onExecuted = (commands) => {
      const keys = new Set(commands.flatMap(({ args }) => args.slice(3, 3 + Number(args[2]))));
      const wanted = new Set([...ledger.calls].flatMap(({ resources }) => resources));
      for (const resource of wanted) {
        if (!isChecked(resource) || !keys.has(server.prefix + resource.name)) continue;
        for (const holder of storedHolders(server, resource)) {
          if (!copiedAt.has(keyOf(resource, holder))) copiedAt.set(keyOf(resource, holder), server.replica.caughtUpAt);
        }
      }
    };
  }

  return {
    enter({ call, resource, process, isValid }) {
      if (!isValid || !isChecked(resource) || call.continues || ledger.spansWipe(call)) return;
      const stores = serversOf(resource, servers);
      const lacksIt = (server) => {
        const own = storedHolders(server, resource).filter(
          ({ id }) => resource.type === 'permits' || pidOf(id) === process.pid,
        );
        return own.every((holder) => copies.get(server).get(keyOf(resource, holder)) > world.now);
      };
      if (stores.length - stores.filter(lacksIt).length < majorityOf(stores)) {
        fail(`${call.title} entered before a replica had its grant`);
      }
    },
  };
}
