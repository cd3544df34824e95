import { join } from 'node:path';
import { Config } from 'nestjs-redisson';

export const keyPrefix = process.env.KEY_PREFIX ?? 'shop:';
export const databaseFile = process.env.DATABASE_FILE ?? 'shop.db';
export const redissonConfig = () => Config.fromYAMLFile(join(__dirname, '../redisson.yaml'));
