import { allContracts } from './contracts/index.js';
import { scenariosOn } from './support/world.js';

allContracts(scenariosOn(), { network: false });
