import { Test } from '@nestjs/testing';
import { RedissonModule } from '../../lib/index.js';
import { recorder } from './world.js';

/** A started Nest app on the world's Redis, closed when the test ends. */
export async function startApp(world, metadata, options = {}, configure = (app) => app) {
  const redisson = RedissonModule.forRoot({ ...(await world.deployment.options()), shutdownTimeout: 0, ...options });
  const module = await Test.createTestingModule({ ...metadata, imports: [redisson, ...(metadata.imports ?? [])] })
    .setLogger(recorder)
    .compile();
  const app = module.createNestApplication();
  world.cleanups.push(() => app.close());
  await configure(app);
  return app.init();
}
