// Plays one workload: the teams take short turns, so that a slow spell of the machine hits them all.
import { adminOf } from '../test/support/deployments.mjs';
import { CURRENT } from './contestants.mjs';
import { startProfile, stopProfile } from './profile.mjs';
import { Team } from './team.mjs';
import { WORKLOADS } from './workloads.mjs';

/** Spreads a team's rounds evenly over the run. Every team plays the last, so any two have a round in common. */
const playsIn = (round, own, all) => Math.floor(((round + 1) * own) / all) > Math.floor((round * own) / all);

/** Gives each contestant's `error`, or its `rounds`: figures by round, with gaps for those that it sat out. */
export async function compete(entry, { redis: deployment, setup }, { node, scale, profile }) {
  const workload = WORKLOADS[entry.workload];
  const masters = (await deployment.masters()).map((server) => adminOf(server));
  const flush = () => Promise.all(masters.map((master) => master.flushall()));
  const players = entry.players.map(({ name, rounds }) => ({
    team: new Team(name, { ...setup, ...workload.setup }, node),
    count: rounds,
    isProfiled: profile && CURRENT.includes(name),
    outcome: { rounds: [] },
  }));
  let turns = 0;

  /** A team that fails is out, and the rest play on. */
  async function play({ team, outcome }, step) {
    if (outcome.error) return;
    try {
      await step({ team, masters, scale, redis: deployment.redis, name: `bench-${turns++}` });
    } catch (error) {
      outcome.error = error.message;
      await team.disband();
    }
    if (!workload.needsRedisAlone) await flush();
  }

  async function playAll(group) {
    for (const player of group) await play(player, (turn) => workload.warmUp?.(turn));
    const profiled = group.filter(({ isProfiled }) => isProfiled);
    for (const player of profiled) await play(player, ({ team }) => startProfile(team));
    const all = Math.max(...group.map(({ count }) => count));
    for (let round = 0; round < all; round++) {
      // Every other round runs backwards, so that a drift in the machine's speed favours nobody.
      for (const player of round % 2 ? group.toReversed() : group) {
        if (!playsIn(round, player.count, all)) continue;
        await play(player, async (turn) => (player.outcome.rounds[round] = await workload.round({ ...turn, round })));
      }
    }
    for (const player of profiled)
      await play(player, async ({ team }) =>
        console.log(await stopProfile(team, `${entry.id}-${team.name}.cpuprofile`)),
      );
  }

  for (const group of workload.needsRedisAlone ? players.map((player) => [player]) : [players]) {
    await playAll(group).finally(() => Promise.all(group.map(({ team }) => team.disband())));
    await flush();
  }
  return Object.fromEntries(players.map(({ team, outcome }) => [team.name, outcome]));
}
