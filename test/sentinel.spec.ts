import { allContracts, TOPOLOGY_SUBJECTS } from './contracts/index.js';
import { startSentinel } from './support/deployments.mjs';
import { scenariosOn } from './support/world.js';

allContracts(scenariosOn(startSentinel), { subjects: TOPOLOGY_SUBJECTS });
