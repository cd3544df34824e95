import { ModulesContainer } from '@nestjs/core';
import { sharedLog } from '../client/engine.js';
import { printable } from '../core/base/text.js';
import { ConfigError } from '../core/contract/errors.js';
import { APP_CONNECTIONS, AppConnections } from './app-connections.js';
import { haveElectionsStarted } from './app-elections.js';
import { type Candidate, noteUsed, takeUnusedCandidates } from './candidates.js';
import { injectIfProvided } from './client-lookup.js';
import { guardTicks } from './ticks.js';

type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>;

/** Names the methods whose class has been loaded, but is not among the providers of any app so far. */
export function reportUnusedCandidates(connections: AppConnections): void {
  const expected = takeUnusedCandidates().filter((candidate) => isMeantToCampaign(candidate, connections));
  for (const label of new Set(expected.map(({ label }) => printable(label)))) {
    sharedLog.warn(
      `${label} has @WhileLeader, but its class is not a provider or controller of this app, so it will never run here. Add it to a module's providers.`,
    );
  }
}

/**
 * Guards the ticks of each instance that Nest makes, and says so if no campaign will start for it. No hook runs in
 * those cases, but Nest does inject the instance's properties, so this adds one with a setter.
 */
export function watchInstances(candidate: Candidate): void {
  const key = Symbol('WhileLeader');
  Object.defineProperty(candidate.target, key, {
    set(this: object, app: unknown) {
      // A test may have put a mock in its place.
      if (!(app instanceof Map)) return;
      checkApp(app as ModulesContainer, this, candidate);
      guardTicks(app as ModulesContainer, { instance: this, key: candidate.key });
    },
  });
  injectIfProvided(candidate.target, key, ModulesContainer);
}

function checkApp(app: ModulesContainer, instance: object, candidate: Candidate): void {
  const { name } = candidate;
  const label = printable(candidate.label);
  const hasStarted = haveElectionsStarted(app);
  if (!hasStarted && [...eagerModulesOf(app)].some(providesConnections)) return;
  noteUsed(instance);
  if (!isMeantToCampaign(candidate, Reflect.get(app, APP_CONNECTIONS))) return;
  if (hasStarted) {
    throw new ConfigError(
      `${label} has @WhileLeader, which starts with the app, but its object was made later, as in a lazily loaded module. Import that module at start-up, or call elect().`,
      { lockName: name },
    );
  }
  // Not an error, because a unit test may want only to call the method.
  const problem = [...app.values()].some(providesConnections)
    ? 'the Redisson module was loaded lazily'
    : 'this app has no Redisson module';
  sharedLog.warnOnce(
    `@WhileLeader ${label} ${problem}`,
    `${label} has @WhileLeader, but ${problem}, so it will never run. Import RedissonModule.forRoot() at start-up.`,
  );
}

function isMeantToCampaign({ connection }: Candidate, connections: unknown): boolean {
  const all = AppConnections.is(connections) ? connections.all : [];
  return !all.some(({ name, elections }) => name === connection && elections === false);
}

function providesConnections({ providers }: NestModule): boolean {
  return providers.has(APP_CONNECTIONS);
}

/** Those that the root imports, however indirectly. Nest calls no hook of any other. */
function eagerModulesOf(app: ModulesContainer): Set<NestModule> {
  // Nest's own module comes first, and then the root.
  const modules = new Set([...app.values()].slice(0, 2));
  for (const { imports } of modules) for (const imported of imports) modules.add(imported);
  return modules;
}
