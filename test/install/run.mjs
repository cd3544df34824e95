// Installs the package outside the checkout, as its users do, and takes a real lock in each kind of app.
// An argument picks the apps whose titles contain it.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startRedis } from '../../scripts/redis-server.mjs';
import { main, ROOT, run } from '../../scripts/run.mjs';

const nest = (major) => ['common', 'core', 'testing'].map((name) => `@nestjs/${name}@${major}`);
const NEST_12 = [...nest(12), 'ioredis@6', 'reflect-metadata', 'typescript@6', '@types/node@20'];
const IN_THE_DOCS = [
  'prom-client',
  '@nestjs/bullmq',
  'bullmq',
  'murlock',
  'redis-semaphore',
  '@nestjs/config',
  '@nestjs/event-emitter',
  '@nestjs/schedule',
  '@nestjs/terminus',
  '@opentelemetry/api',
  '@nestjs-cls/transactional',
  'nestjs-cls',
  'class-transformer',
  'typeorm',
  '@types/jest',
];
const TRANSPORTS = [
  ...['platform-fastify', 'platform-ws', 'websockets'].map((name) => `@nestjs/${name}@12`),
  '@nestjs/graphql',
  '@nestjs/apollo',
  '@apollo/server',
  '@as-integrations/fastify',
  'graphql@16',
  '@types/ws',
];

const fixture = (file) => readFileSync(join(ROOT, 'test/install', file));
const snippetsOf = (page) =>
  [...readFileSync(join(ROOT, page), 'utf8').matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code);
/** A block that starts with its path, as in `// src/main.ts`, can be imported by the others on its page. */
const fileNameOf = (code, i) => /^\/\/ src\/(\S+)/.exec(code)?.[1] ?? `${i}.ts`;

const APPS = [
  {
    title: 'Nest 12 as ESM, with the code in the docs, Fastify, WebSockets and GraphQL',
    type: 'module',
    packages: [...NEST_12, ...IN_THE_DOCS, ...TRANSPORTS, 'typescript-5@npm:typescript@5.9'],
    types: ['jest'],
    prepare(write) {
      const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((file) => `docs/${file}`)].filter((page) =>
        page.endsWith('.md'),
      );
      for (const page of pages)
        snippetsOf(page).forEach((code, i) => write(`src/${page.replace(/\W/g, '-')}/${fileNameOf(code, i)}`, code));
      for (const file of ['flights.ts', 'transaction.ts', 'transports.ts']) write(`src/${file}`, fixture(file));
      const typeTests = readFileSync(join(ROOT, 'test/types/decorators.ts'), 'utf8');
      write('src/types.ts', typeTests.replace('../../lib/index.js', 'nestjs-redisson'));
    },
    check(exec) {
      exec(process.execPath, ['node_modules/typescript-5/bin/tsc', '--noEmit']);
      exec(process.execPath, ['out/flights.js']);
      exec(process.execPath, ['out/transaction.js']);
      exec(process.execPath, ['out/transports.js']);
    },
  },
  {
    title: 'Nest 12 as CommonJS, from git, with no optional peer, traced and in two copies',
    packages: [...NEST_12, '@vercel/nft'],
    fromGit: true,
    prepare(write) {
      for (const file of ['trace.mjs', 'copies.mjs']) write(file, fixture(file));
    },
    check(exec) {
      exec(process.execPath, ['trace.mjs', '../deployed']);
      exec(process.execPath, ['../deployed/out/main.js']);
      exec(process.execPath, ['copies.mjs']);
    },
  },
  {
    title: 'Nest 11 with ioredis 5 and plain jest',
    packages: [
      ...nest(11),
      '@nestjs/schedule@6',
      'ioredis@5',
      'reflect-metadata',
      'typescript@5.9',
      '@types/node@20',
      'jest@29',
      'ts-jest@29',
      '@types/jest@29',
    ],
    module: 'commonjs',
    types: ['jest'],
    prepare(write) {
      write('src/ticks.ts', fixture('ticks.ts'));
      write('src/unit.spec.ts', snippetsOf('docs/testing.md')[0]);
      write('src/real.spec.ts', "import { takeRealLock } from './app';\nit('takes a real lock', takeRealLock);\n");
    },
    check(exec) {
      exec('npx', ['jest', '--preset', 'ts-jest', '--roots', 'src']);
      exec(process.execPath, ['out/ticks.js']);
    },
  },
  {
    title: 'Nest 10 with the oldest ioredis',
    packages: [
      ...nest(10),
      '@nestjs/schedule@4',
      'ioredis@5.6.0',
      'reflect-metadata@0.1',
      'typescript@5.1',
      '@types/node@20.3',
    ],
    module: 'commonjs',
    prepare: (write) => write('src/ticks.ts', fixture('ticks.ts')),
    check: (exec) => exec(process.execPath, ['out/ticks.js']),
  },
];

function tryApp(
  folder,
  source,
  redis,
  { title, type = 'commonjs', module = 'nodenext', types = [], packages, prepare, check },
) {
  console.log(`\n${title}`);
  const write = (file, content) => {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), content);
  };
  const exec = (command, args) => run(command, args, { cwd: folder, env: { ...process.env, REDIS_URL: redis.url } });
  const compilerOptions = {
    module,
    target: 'ES2022',
    strict: true,
    skipLibCheck: true,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    rootDir: 'src',
    outDir: 'out',
    types: ['node', ...types],
  };
  write('package.json', JSON.stringify({ private: true, type }));
  write('tsconfig.json', JSON.stringify({ compilerOptions, include: ['src'] }));
  for (const file of ['main.ts', 'app.ts']) write(`src/${file}`, fixture(file));
  prepare?.(write);
  exec('npm', ['install', '--loglevel=error', '--prefer-offline', source, 'rxjs', ...packages]);
  for (const peer of ['@nestjs/terminus', '@opentelemetry/api']) {
    if (!packages.includes(peer) && existsSync(join(folder, 'node_modules', peer)))
      throw new Error(`${peer} was installed unasked.`);
  }
  exec(process.execPath, ['node_modules/typescript/bin/tsc']);
  exec(process.execPath, ['out/main.js']);
  exec('npx', ['--no', 'nestjs-redisson', 'list', '--address', redis.url]);
  check?.(exec);
}

await main(async () => {
  const scratch = mkdtempSync(join(tmpdir(), 'redisson-install-'));
  const redis = await startRedis();
  try {
    run('npm', ['pack', '--loglevel=error', '--pack-destination', scratch]);
    const tarball = join(scratch, readdirSync(scratch)[0]);
    run(process.execPath, ['test/install/surface.mjs']);
    run('npx', ['publint', '--strict', tarball]);
    run('npx', ['attw', tarball]);
    APPS.filter(({ title }) => title.includes(process.argv[2] ?? '')).forEach((app, i) =>
      tryApp(join(scratch, `app-${i}`), app.fromGit ? `git+${pathToFileURL(ROOT)}` : tarball, redis, app),
    );
  } finally {
    await redis.stop();
    rmSync(scratch, { recursive: true, force: true });
  }
});
