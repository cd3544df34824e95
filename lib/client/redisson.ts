import type { RedissonOptions } from '../config/options.js';
import { settingsOf } from '../config/settings.js';
import { RedisFlightStore } from '../flight/redis-flight.js';
import { RedisInventory } from '../inspection/redis-inventory.js';
import { RedisTransport } from '../redis/transport.js';
import { Engine, logger } from './engine.js';
import { RedissonClient } from './redisson-client.js';

/** What the Nest module decides, and a user's options cannot. */
interface ClientSetup {
  /** The name of the module that owns it. */
  readonly connection?: string;
  /** Idle connections do not keep the process alive. */
  readonly unref?: boolean;
}

export async function createClient(options?: RedissonOptions, setup: ClientSetup = {}): Promise<RedissonClient> {
  const settings = { ...settingsOf(options), ...setup };
  if (settings.isAddressUnset)
    logger.warn(`address is undefined, so locks are taken at ${settings.address}. Is an environment variable unset?`);
  const transport = new RedisTransport(settings, logger);
  const store = new RedisFlightStore(transport, settings);
  try {
    if (!settings.lazyInitialization) await transport.ping();
  } catch (error) {
    await store.close(0);
    throw error;
  }
  const inventory = new RedisInventory(transport, store);
  return new RedissonClient(new Engine(Object.assign(store, { inventory }), settings, settings.keyspace));
}

/** Makes clients outside Nest. */
export const Redisson = {
  /** A client for use without a Nest app. Call its `shutdown()` when done. */
  create(options?: RedissonOptions): Promise<RedissonClient> {
    return createClient(options);
  },
};
