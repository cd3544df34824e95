export default {
  testMatch: ['<rootDir>/test/*.spec.ts', '<rootDir>/test/unit/**/*.spec.ts', '<rootDir>/sample-app/**/*.spec.ts'],
  roots: ['<rootDir>/lib', '<rootDir>/test', '<rootDir>/sample-app'],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: {
    '^nestjs-redisson$': '<rootDir>/lib/index.ts',
    '^nestjs-redisson/testing$': '<rootDir>/lib/testing/index.ts',
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
  transform: {
    '\\.ts$': [
      'ts-jest',
      {
        useESM: true,
        tsconfig: { module: 'esnext', moduleResolution: 'bundler', rootDir: '.', esModuleInterop: true },
      },
    ],
  },
  verbose: false,
  testTimeout: 60_000,
  // Most tests spend their time waiting for a lease or a poll.
  maxConcurrency: 8,
  maxWorkers: 2,
};
