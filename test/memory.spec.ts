import { allContracts } from './contracts/index.js';
import { virtualTest } from './support/virtual-time.mjs';
import { World } from './support/world.js';

function scenario(title, body) {
  virtualTest(title, async () => {
    const world = new World(undefined);
    try {
      await body(world);
    } finally {
      await world.close();
    }
  });
}

allContracts(Object.assign(scenario, { serial: scenario }), { network: false });
