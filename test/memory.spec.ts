import { allContracts } from './contracts/index.js';
import { onVirtualTime } from './support/virtual-time.mjs';
import { World } from './support/world.js';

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
