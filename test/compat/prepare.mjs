import { buildRelease, RELEASES } from '../../scripts/builds.mjs';
import { main } from '../../scripts/run.mjs';

await main(() => RELEASES.forEach((commit) => buildRelease(commit)));
