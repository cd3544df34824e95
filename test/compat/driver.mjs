// A process that runs one build, and calls its peer's objects as told by the parent.
import { Redis } from 'ioredis';
import { loadBuild } from '../../scripts/builds.mjs';
import { until } from '../support/wait.mjs';
import { nodePeer } from './node-peer.mjs';

const { build, options } = JSON.parse(process.argv[2]);
const library = await loadBuild(build);
const client = await library.Redisson.create(options);

/** These reach into a release, whose members can never be renamed. A control test shows that each works. */
const STOP_POLLING = {
  async df2dd8f(name) {
    const lines = () => [...client.engine.coordinator.lines.values()].filter((line) => line.name.startsWith(name));
    const isAsleep = (line) => line.holder || (line.unwatch && line.attemptsInFlight === 0 && line.pacing.askAt > 0);
    await until(() => lines().length > 0 && lines().every(isAsleep));
    for (const { pacing } of lines()) {
      // The answer to SUBSCRIBE may still be on its way, and would cause one more attempt.
      const woken = (byMessage) => byMessage && Object.getPrototypeOf(pacing).woken.call(pacing, true);
      Object.assign(pacing, { askAt: Infinity, refused: () => undefined, woken });
    }
  },

  async '0acadfc'(name) {
    const { coordinator } = client.engine;
    const queues = () => coordinator.queues.all().filter((queue) => queue.name.startsWith(name));
    const isAsleep = ({ status, isListening, attemptsInFlight, asksIn }) =>
      status === 'held-here' || (isListening && attemptsInFlight === 0 && asksIn > 15_000);
    await until(() => queues().length > 0);
    // Other tests share the client, and go on polling.
    for (const { pacing } of queues()) pacing.host = Object.create(coordinator, { pollInterval: { value: Infinity } });
    await until(() => queues().every((queue) => isAsleep(queue.view())));
  },
};

// The server stops a moment before this process does.
const redis = options.address && new Redis(options.address).on('error', () => undefined);
const peer = nodePeer(library, client, { stopPolling: STOP_POLLING[build], redis });
const objects = new Map();

process.on('disconnect', () => process.exit());
process.on('message', async ({ object, factory, call, method, args }) => {
  if (factory) return void objects.set(object, peer[factory](...args));
  try {
    process.send({ call, value: await objects.get(object)[method](...args) });
  } catch (error) {
    process.send({ call, error: error.stack });
  }
});
process.send({ call: 0 });
