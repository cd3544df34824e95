import { once } from 'node:events';
import { main } from '../run.mjs';
import { Shop } from './shop.mjs';

await main(async () => {
  const shop = new Shop();
  try {
    const { url, child } = await shop.start({ port: process.env.PORT ?? 3000, showLog: true });
    const address = process.env.REDIS_URL ? '"$REDIS_URL"' : shop.redisUrl;
    console.log(`
Try these, and stop with Ctrl-C:
  curl ${url}/catalog
  curl -X POST ${url}/products/11/reserve
  curl '${url}/hello?work=20000' &
  npx nestjs-redisson list --address ${address} --prefix ${shop.prefix}
`);
    await once(child, 'exit');
  } finally {
    await shop.close();
  }
});
