// Nest has no public way to order one module's hooks against all others. It sorts them by the internal
// `module.distance`, and this is the only file that touches it.
import type { OnModuleInit } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { sharedLog } from '../client/engine.js';

type Place = 'starts first' | 'starts last' | 'closes first' | 'closes last';

const NEAREST = -1;
const FARTHEST = Infinity;

/** For each app, the distance of each module that is placed, and the same in the order that Nest has started them. */
const placings = new WeakMap<ModulesContainer, { placed: number[]; started: number[] }>();

/**
 * Every version starts the nearest module last. Version 10 also closes the nearest last, and later ones first. They
 * can be told by their global modules, which are at `MAX_VALUE`.
 */
function distanceFor(place: Place, distanceOfGlobal: number): number {
  if (place === 'starts first') return FARTHEST;
  if (place === 'starts last') return NEAREST;
  const closesNearestFirst = distanceOfGlobal >= Number.MAX_VALUE;
  return closesNearestFirst === (place === 'closes first') ? NEAREST : FARTHEST;
}

/** The base of a global module whose hooks must come before or after those of all others. */
export abstract class PlacedModule implements OnModuleInit {
  readonly #app: ModulesContainer;
  readonly #distance: number;

  constructor(app: ModulesContainer, place: Place) {
    const own = [...app.values()].filter(({ metatype }) => metatype === new.target);
    this.#app = app;
    this.#distance = distanceFor(place, own[0]?.distance);
    for (const module of own) Reflect.set(module, 'distance', this.#distance);
    if (!placings.has(app)) placings.set(app, { placed: [], started: [] });
    placings.get(app)?.placed.push(this.#distance);
  }

  onModuleInit(): void {
    const { placed, started } = placings.get(this.#app) ?? { placed: [], started: [] };
    if (started.push(this.#distance) !== placed.length || isOrderAsNeeded(this.#app, started)) return;
    sharedLog.warn(
      `Nest is not calling the lifecycle hooks in the order that locks need. A leader may start before your providers are ready or stop after they have closed, and onApplicationShutdown may find the client closed. Please report this, with your version of Nest.`,
    );
  }
}

/** Nest must have gone by the distances, and no other module may lie beyond these. */
function isOrderAsNeeded(app: ModulesContainer, started: readonly number[]): boolean {
  const distances = [...app.values()].map(({ distance }) => distance);
  return (
    started.every((distance, i) => distances.includes(distance) && (i === 0 || distance <= started[i - 1])) &&
    distances.every((distance) => distance >= NEAREST)
  );
}
