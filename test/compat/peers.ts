import * as library from '../../lib/index.js';
import { killChild, spawnChild } from '../../scripts/redis-server.mjs';
import { nodePeer } from './node-peer.mjs';

/** An object that answers to any method name. It has no `then`, so it can be awaited. */
const anyMethod = (call) =>
  new Proxy({}, { get: (_, name) => (name === 'then' ? undefined : (...args) => call(name, args)) });

/** The current code, in the test's own process. */
export async function localPeer(world, options = {}) {
  const client = await world.client(options);
  return nodePeer(library, client, { stopPolling: () => world.stopPolling(client), redis: world.redis });
}

/** The `current` build or a release's commit, in a process of its own. */
export async function startPeer(build, options) {
  const child = spawnChild(process.execPath, ['test/compat/driver.mjs', JSON.stringify({ build, options })], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  const calls = [];
  const nextAnswer = () => new Promise((resolve, reject) => calls.push({ resolve, reject }));
  child.on('message', ({ call, value, error }) =>
    error ? calls[call].reject(new Error(error)) : calls[call].resolve(value),
  );
  child.on('exit', (code) => code && calls.forEach(({ reject }) => reject(new Error(`The ${build} build crashed.`))));
  await nextAnswer();

  let objects = 0;
  function create(factory, args) {
    const object = ++objects;
    child.send({ object, factory, args });
    return anyMethod((method, args) => {
      child.send({ object, call: calls.length, method, args });
      return nextAnswer();
    });
  }
  return anyMethod((name, args) => (name === 'kill' ? killChild(child) : create(name, args)));
}

/** A peer that the tests of the enclosing suite share. `start` is given the options that reach the deployment. */
export function shared(start, options = {}) {
  let starting;
  afterAll(async () => (await starting)?.kill());
  return (world) => (starting ??= world.deployment.options().then((where) => start({ ...where, ...options })));
}

/** Four shared peers. */
export function fleetOf(start) {
  const members = Array.from({ length: 4 }, () => shared(start));
  return (world) => Promise.all(members.map((member) => member(world)));
}

/** A side has a `label` for titles, a `peer` for a world, and a `fleet` of four more. */
export const currentSide = () => ({
  label: 'this code',
  peer: localPeer,
  fleet: fleetOf((options) => startPeer('current', options)),
});
