import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

/** From the bottom up. A layer may import only those before it. */
const LAYERS = [
  'core',
  'redis',
  'config',
  'primitives',
  'presence',
  'election',
  'tickets',
  'flight',
  'inspection',
  'client',
  'nest',
  'observability',
  'testing',
  'cli',
];
const FRAMEWORKS = {
  core: ['@nestjs/*', 'ioredis', 'rxjs'],
  redis: ['@nestjs/*'],
  config: ['@nestjs/*'],
  primitives: ['@nestjs/*', 'ioredis'],
  presence: ['@nestjs/*', 'ioredis'],
  election: ['@nestjs/*', 'ioredis'],
  tickets: ['@nestjs/*', 'ioredis'],
};

const importDirection = LAYERS.map((layer, i) => ({
  files: [`lib/${layer}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          '../index.js',
          ...LAYERS.slice(i + 1).map((above) => `../**/${above}/**`),
          ...(FRAMEWORKS[layer] ?? []),
        ],
      },
    ],
  },
}));

/** The same within the core. Its folders are siblings, so each is one step away. */
const CORE_LAYERS = ['base', 'contract', 'leasing', 'waiting', 'session', 'reentry'];

const coreImportDirection = CORE_LAYERS.map((layer, i) => ({
  files: [`lib/core/${layer}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          '../../**',
          '../acquire.js',
          ...CORE_LAYERS.slice(i + 1).map((above) => `../${above}/*`),
          ...FRAMEWORKS.core,
        ],
      },
    ],
  },
}));

export default defineConfig(
  { ignores: ['**/dist', '.tools'] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }] },
  },
  {
    files: ['lib/**/*.ts', 'sample-app/**/*.ts'],
    ignores: ['**/*.spec.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    // A body's error and an abort's reason are passed on as they are.
    rules: { '@typescript-eslint/prefer-promise-reject-errors': 'off' },
  },
  { files: ['lib/**'], rules: { 'no-console': 'error' } },
  importDirection,
  coreImportDirection,
);
