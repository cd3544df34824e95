import 'reflect-metadata';
import type { ModulesContainer } from '@nestjs/core';
import { shared } from '../core/base/shared.js';
import { ConfigError } from '../core/contract/errors.js';
import type { ElectionOptions } from '../election/election.js';
import type { ClientFinder } from './client-lookup.js';

/** One `@WhileLeader` on one method. */
export interface Candidate {
  /** The prototype that declares it. */
  readonly target: object;
  readonly key: string | symbol;
  /** `Class.method`. */
  readonly label: string;
  readonly name: string;
  readonly connection: string | undefined;
  readonly options: ElectionOptions;
  readonly clientOf: ClientFinder;
}

/** A candidate, on one of an app's objects. */
export interface Member extends Candidate {
  readonly instance: object;
  /** What the object is provided as. */
  readonly token: unknown;
}

const CANDIDATES = Symbol.for('nestjs-redisson:candidates');

/** The prototypes with candidates that nothing has used yet. */
const unused = shared('unused-candidates', () => new Set<object>());

/** Those that an object inherits too. */
function candidatesOf(object: object): readonly Candidate[] {
  return (Reflect.getMetadata(CANDIDATES, object) as Candidate[] | undefined) ?? [];
}

/** It replaces what a base class declared for the same method. */
export function addCandidate(candidate: Candidate): void {
  const { target, key } = candidate;
  const others = candidatesOf(target).filter((other) => other.key !== key || other.target === target);
  Reflect.defineMetadata(CANDIDATES, [...others, candidate], target);
  unused.add(target);
}

/** For an object that is in an app, or that has been reported. */
export function noteUsed(instance: object): void {
  for (let each: object | null = instance; each; each = Reflect.getPrototypeOf(each)) unused.delete(each);
}

/** Gives each one once in the life of the process. */
export function takeUnusedCandidates(): Candidate[] {
  const candidates = [...unused].flatMap((prototype) => candidatesOf(prototype).filter((c) => c.target === prototype));
  unused.clear();
  return candidates;
}

/** The candidates among the providers, controllers and modules of an app. An alias does not count twice. */
export function findMembers(modules: ModulesContainer): Member[] {
  const found = new Map<object, Member[]>();
  for (const { providers, controllers } of modules.values()) {
    for (const wrapper of [...providers.values(), ...controllers.values()]) {
      const instance: unknown = wrapper.instance ?? wrapper.metatype?.prototype;
      if (typeof instance !== 'object' || instance === null) continue;
      const candidates = candidatesOf(instance);
      if (candidates.length === 0) continue;
      noteUsed(instance);
      if (wrapper.isTransient || !wrapper.isDependencyTreeStatic()) throw notSingleton(candidates[0]);
      const members = candidates.map((candidate) => ({ ...candidate, instance, token: wrapper.token }));
      if (!found.has(instance) || !wrapper.isAlias) found.set(instance, members);
    }
  }
  return [...found.values()].flat();
}

function notSingleton({ label, name }: Candidate): ConfigError {
  return new ConfigError(
    `${label} has @WhileLeader, which needs a singleton, but its class is transient, request-scoped or injects something request-scoped. Move the method to a provider of the default scope.`,
    { lockName: name },
  );
}
