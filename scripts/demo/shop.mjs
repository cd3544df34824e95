// Runs instances of the sample app on one Redis and one SQLite file, and removes all that they leave.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { killChild, spawnChild, startRedis } from '../redis-server.mjs';
import { ROOT } from '../run.mjs';

export class Shop {
  prefix = `shop-demo-${randomBytes(4).toString('hex')}:`;
  #folder = mkdtempSync(join(tmpdir(), 'shop-'));
  #children = [];
  #server;
  #closing;

  constructor() {
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => this.close().finally(() => process.exit(130)));
  }

  async start({ port = 0, env = {}, showLog = false } = {}) {
    this.redisUrl ??= process.env.REDIS_URL || (this.#server = await startRedis()).url;
    if (!URL.canParse(this.redisUrl)) throw new Error('REDIS_URL must look like redis://host:6379.');
    const settings = {
      PORT: port,
      REDIS_URL: this.redisUrl,
      REDIS_DB: new URL(this.redisUrl).pathname.slice(1) || 0,
      KEY_PREFIX: this.prefix,
      DATABASE_FILE: join(this.#folder, 'shop.db'),
    };
    const child = spawnChild(process.execPath, [join(ROOT, 'sample-app/dist/main.js')], {
      env: { ...process.env, ...settings, ...env },
    });
    this.#children.push(child);
    let log = '';
    const url = await new Promise((resolve, reject) => {
      const read = (chunk) => {
        if (showLog) process.stdout.write(chunk);
        log = (log + chunk).slice(-4000);
        const [, found] = /The shop is at (\S+)/.exec(log) ?? [];
        if (found) resolve(found);
      };
      child.stdout.on('data', read);
      child.stderr.on('data', read);
      child.once('close', () => reject(new Error(`The shop did not start.\n${showLog ? '' : log}`)));
    });
    const call = async (path, method = 'GET') => {
      const response = await fetch(url + path, { method });
      const isJson = response.headers.get('content-type')?.includes('json');
      return { status: response.status, body: await (isJson ? response.json() : response.text()) };
    };
    return { url, child, call };
  }

  close() {
    return (this.#closing ??= this.#cleanUp());
  }

  async #cleanUp() {
    await Promise.all(this.#children.map(killChild));
    rmSync(this.#folder, { recursive: true, force: true });
    if (this.#server) await this.#server.stop();
    else if (this.#children.length > 0) await this.#deleteOwnKeys();
  }

  async #deleteOwnKeys() {
    const redis = new Redis(this.redisUrl, { retryStrategy: null, commandTimeout: 3000 }).on('error', () => undefined);
    try {
      for await (const keys of redis.scanStream({ match: `*${this.prefix}*`, count: 1000 }))
        if (keys.length > 0) await redis.del(keys);
    } catch {
      console.error(`Could not reach Redis to delete any keys named *${this.prefix}*.`);
    } finally {
      redis.disconnect();
    }
  }
}
