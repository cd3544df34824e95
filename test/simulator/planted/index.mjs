// The simulator's control. A bug is one substitution in a `file` of the built library, where `find` must match exactly
// once. Its `focus` fixes the parts of a plan that let it show, and `caughtBy` names the invariants that must see it.
import { FLIGHT_BUGS } from './flights.mjs';
import { KIND_BUGS } from './kinds.mjs';
import { WAITING_BUGS } from './waiting.mjs';
import { LEASE_BUGS } from './leases.mjs';
import { REDIS_BUGS } from './redis.mjs';

export const PLANTED_BUGS = [...LEASE_BUGS, ...REDIS_BUGS, ...KIND_BUGS, ...WAITING_BUGS, ...FLIGHT_BUGS];
