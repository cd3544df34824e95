import { allContracts } from './contracts/index.js';
import { startSingle } from './support/deployments.mjs';
import { scenariosOn } from './support/world.js';

allContracts(scenariosOn(startSingle));
