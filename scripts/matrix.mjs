// The core suites on other servers and other versions of Node, all from conda-forge, and behind hosted services' rules.
import { requireFromCondaForge as install } from './redis-server.mjs';
import { main, run } from './run.mjs';

const JEST = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning', 'node_modules/jest/bin/jest.js'];
const TOPOLOGIES = ['sentinel', 'cluster'];
const CORE = ['single', ...TOPOLOGIES, 'stored-state', 'failover', 'connecting', 'topologies', 'acl'];
const ASYNC_CONTEXT = ['async-context', 'memory', 'model', 'decorator', 'companions', 'testing-entry', 'observability'];

function jest(title, suites, env, node = process.execPath) {
  console.log(`\n${title}`);
  run(node, [...JEST, ...suites.map((suite) => `test/${suite}.spec.ts`)], { env: { ...process.env, ...env } });
}

await main(() => {
  jest('The newest Redis, with every kind on every topology', CORE, {
    FULL_MATRIX: 1,
    REDIS_SERVER: install('redis', 'redis-server', 'redis-server'),
  });
  jest('Redis 6.2', CORE, { REDIS_SERVER: install('redis-6.2', 'redis-server=6.2', 'redis-server') });
  jest('Valkey, with databases on a cluster', CORE, {
    CLUSTER_DATABASES: 1,
    REDIS_SERVER: install('valkey-9', 'valkey-server>=9', 'valkey-server'),
  });
  install('kvrocks', 'kvrocks', 'kvrocks');
  console.log('\nImitations of hosted Redis, and Kvrocks');
  run(process.execPath, [...JEST, '--testMatch', '**/test/providers/*.spec.ts']);
  for (const major of [22, 24])
    jest(`Node ${major}`, ASYNC_CONTEXT, {}, install(`node-${major}`, `nodejs=${major}`, 'node'));
});
