import { Inject, Optional } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { sharedLog } from '../client/engine.js';
import { printable } from '../core/base/text.js';
import { ConfigError } from '../core/contract/errors.js';
import { APP_CONNECTIONS, AppConnections } from './app-connections.js';
import { haveElectionsStarted } from './app-elections.js';
import { type Candidate, noteUsed, takeUnusedCandidates } from './candidates.js';
import { isScheduled } from './other-decorators.js';
import { setGate } from './ticks.js';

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
 * Says so when Nest makes an instance for which no campaign will start. No hook runs in those cases, but Nest does
 * inject the instance's properties, so this adds one whose setter checks the app.
 */
export function reportStrayInstances(candidate: Candidate): void {
  const key = Symbol('WhileLeader');
  Object.defineProperty(candidate.target, key, {
    set(this: object, app: unknown) {
      // A test may have put a mock in its place.
      if (app instanceof Map) checkApp(app as ModulesContainer, this, candidate);
    },
  });
  Inject(ModulesContainer)(candidate.target, key);
  Optional()(candidate.target, key);
}

function checkApp(app: ModulesContainer, instance: object, candidate: Candidate): void {
  const { key, name } = candidate;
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
  if (isScheduled({ instance, key }))
    setGate(instance, key, (call, args) => (isSchedulerRunning(app) ? Promise.resolve() : call(...args)));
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

interface SchedulerRegistry {
  getCronJobs(): Map<string, unknown>;
  getIntervals(): string[];
  getTimeouts(): string[];
}

/** With no module of ours to hear the app start, only this tells a tick from a unit test's call. */
function isSchedulerRunning(app: ModulesContainer): boolean {
  return [...app.values()]
    .flatMap(({ providers }) => [...providers.values()])
    .filter(({ name }) => name === 'SchedulerRegistry')
    .map(({ instance }) => instance as Partial<SchedulerRegistry> | undefined)
    .some((jobs) => jobs?.getCronJobs?.().size || jobs?.getIntervals?.().length || jobs?.getTimeouts?.().length);
}
