import { allContracts, TOPOLOGY_SUBJECTS } from './contracts/index.js';
import { startCluster } from './support/deployments.mjs';
import { scenariosOn } from './support/world.js';

allContracts(scenariosOn(startCluster), { subjects: TOPOLOGY_SUBJECTS });
