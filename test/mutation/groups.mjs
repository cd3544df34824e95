/** The code of each group. Its tests are the specs in the folder of the same name in `test/unit`, and no others. */
export const GROUPS = {
  leasing: ['lib/core/leasing/*.ts'],
  reentry: ['lib/core/reentry/*.ts'],
  'redis-claim': ['lib/primitives/redis-claim.ts'],
  replicas: ['lib/redis/replicas.ts'],
  // The scripts are text to Stryker, and are tested on real servers.
  flight: ['lib/flight/!(lua).ts'],
  waiting: ['exclusive', 'shared', 'slice', 'machine'].map((name) => `lib/core/waiting/${name}.ts`),
};
