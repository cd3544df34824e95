import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { WithLock } from 'nestjs-redisson';
import { Cache } from '../storage/cache.js';
import { Database } from '../storage/database.js';

export interface Category {
  name: string;
  children: Category[];
}

export const CATALOG_KEY = 'CatalogJson';
const CATALOG_TTL = 60_000;
/** Stands in for the cost of a real catalog. */
const QUERY_TIME = 100;

@Injectable()
export class CatalogService {
  constructor(
    private readonly cache: Cache,
    private readonly database: Database,
  ) {}

  async getCatalog(): Promise<Category[]> {
    return (await this.cached()) ?? this.rebuild();
  }

  @WithLock('CatalogJson-lock')
  async rebuild(): Promise<Category[]> {
    // Whoever had the lock before us has probably filled the cache.
    return (await this.cached()) ?? this.loadIntoCache();
  }

  cached(): Promise<Category[] | undefined> {
    return this.cache.get(CATALOG_KEY);
  }

  async loadIntoCache(): Promise<Category[]> {
    await this.database.record('catalog load');
    const rows = await this.database.query<{ id: number; parent_id: number | null; name: string }>(
      'SELECT * FROM categories',
    );
    await sleep(QUERY_TIME);
    const childrenOf = (id: number | null): Category[] =>
      rows.filter((row) => row.parent_id === id).map((row) => ({ name: row.name, children: childrenOf(row.id) }));
    const catalog = childrenOf(null);
    await this.cache.set(CATALOG_KEY, catalog, CATALOG_TTL);
    return catalog;
  }
}
