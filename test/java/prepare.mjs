import { main } from '../../scripts/run.mjs';
import { compileAgainst, VERSIONS } from './redisson.mjs';

await main(() => VERSIONS.forEach((version) => compileAgainst(version, 'test/java/Driver.java')));
