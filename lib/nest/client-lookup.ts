import { Inject, type InjectionToken, Optional } from '@nestjs/common';
import { RedissonClient } from '../client/redisson-client.js';
import { quote } from '../core/base/text.js';
import { ConfigError } from '../core/contract/errors.js';
import { APP_CONNECTIONS, AppConnections } from './app-connections.js';
import { type Connection, processState } from './process-state.js';
import { getRedissonClientToken } from './tokens.js';

/**
 * Gives the client for a call on `instance`, or throws a `ConfigError` that says why there is none. `app` is for a
 * caller that knows where the object is provided, since Nest injects nothing into one from a factory.
 */
export type ClientFinder = (instance: unknown, app?: AppConnections) => RedissonClient;

const isOpen = (client: RedissonClient) => !client.engine.isClosed;
const openConnections = () => processState.connections.filter(({ client }) => isOpen(client));

export function registerConnection(connection: Connection): void {
  processState.connections = [...openConnections(), connection];
}

/** Until it shuts down, `client` serves every object that Nest did not inject. */
export function standInForApps(client: RedissonClient, name?: string): void {
  processState.standIns.set(name, client);
}

/** The properties that Nest injects clients as. Each copy of the package has its own, as it has its own class token. */
const clientKeys = new Map<string | undefined, symbol>();

/**
 * Has Nest give the instances of `target` their own app's client, with no change to their constructor. `user` names
 * the method in errors.
 */
export function clientFinder(target: object, name: string | undefined, user: string): ClientFinder {
  const clientKey = clientKeys.get(name) ?? Symbol('RedissonClient');
  clientKeys.set(name, clientKey);
  // A static method has no instance to inject.
  if (typeof target !== 'function') {
    injectIfProvided(target, clientKey, getRedissonClientToken(name));
    injectIfProvided(target, APP_CONNECTIONS, APP_CONNECTIONS);
  }

  return (instance, knownApp) => {
    const injected = instance as Partial<Record<symbol, unknown>> | undefined;
    const client = injected?.[clientKey];
    if (RedissonClient.is(client)) return client;
    const standIn = processState.standIns.get(name);
    if (standIn && isOpen(standIn)) return standIn;
    const app = knownApp ?? injected?.[APP_CONNECTIONS];
    return pickClient(AppConnections.is(app) ? app.all : openConnections(), name, user);
  };
}

export function injectIfProvided(prototype: object, key: symbol, token: InjectionToken): void {
  Inject(token)(prototype, key);
  Optional()(prototype, key);
}

/** The one connection with this name. Another name's never stands in for it. */
export function pickClient(among: readonly Connection[], name: string | undefined, user: string): RedissonClient {
  const matches = among.filter((connection) => connection.name === name);
  if (matches.length === 1) return matches[0].client;
  const needs = `${user} needs ${name === undefined ? 'a lock' : `the connection ${quote(name)}`}`;
  if (matches.length > 1) {
    throw new ConfigError(
      `${needs}, but ${matches.length} apps or modules are running with RedissonModule.forRoot() and Nest did not inject this object with one. Make it a class provider in a module that imports one, or use LockService.`,
    );
  }
  throw new ConfigError(`${needs}, but ${whyMissing(among, name)}`);
}

function whyMissing(among: readonly Connection[], name: string | undefined): string {
  const option = name === undefined ? '' : `{ name: ${quote(name)} }`;
  const inTests = `unit test, use RedissonTestingModule.forRoot(${option}) or useTestLocks(${option}).`;
  const standIns = [...processState.standIns].filter(([, client]) => isOpen(client));
  const names = new Set([...among.map((connection) => connection.name), ...standIns.map(([known]) => known)]);
  const list = [...names].map((known) => (known === undefined ? 'the unnamed one' : quote(known))).join(', ');
  const known = names.size > 0 ? ` The known connections are: ${list}.` : '';

  if (processState.declared.has(name)) {
    const token = name === undefined ? 'RedissonClient' : `getRedissonClientToken(${quote(name)})`;
    return `the client of RedissonModule.forRoot(${option}) has not started, has closed or is in another app.${known} In a useFactory, add ${token} to inject so that Nest waits for it; in a ${inTests}`;
  }
  if (names.size === 0) return `no app is running with RedissonModule.forRoot(${option}). Import that; in a ${inTests}`;
  return `no Redisson module ${name === undefined ? 'is unnamed' : 'has that name'}.${known} Set the connection option to one of them, or import RedissonModule.forRoot(${option}); in a ${inTests}`;
}
