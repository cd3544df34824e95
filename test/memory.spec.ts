import { jest } from '@jest/globals';
import { onVirtualTime } from './support/virtual-time.mjs';

// Presence and the log take their time from Node's own modules, to escape fake timers. Here they must follow the globals.
const viaGlobal = (name) => [name, (...args) => globalThis[name](...args)];
jest.unstable_mockModule('node:timers', () => ({
  ...jest.requireActual<object>('node:timers'),
  ...Object.fromEntries(['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'].map(viaGlobal)),
}));
jest.unstable_mockModule('node:perf_hooks', () => ({ performance: { now: () => performance.now() } }));

const { allContracts } = await import('./contracts/index.js');
const { World } = await import('./support/world.js');

async function inWorld(body) {
  const world = new World(undefined);
  try {
    await body(world);
  } finally {
    await world.close();
  }
}

const scenario = (title, body) => test(title, () => onVirtualTime(() => inWorld(body)));

allContracts(Object.assign(scenario, { serial: scenario }), { network: false });
