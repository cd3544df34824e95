import { Controller, Delete, Get, Param, ParseIntPipe, Post, Query } from '@nestjs/common';
import { CATALOG_KEY, CatalogService } from '../catalog/catalog.service.js';
import { StockService } from '../stock/stock.service.js';
import { Cache } from '../storage/cache.js';
import { Database } from '../storage/database.js';

/** Not for copying: the shop's own code with its locks left out, and what `npm run demo` counts. */
@Controller('demo')
export class DemoController {
  constructor(
    private readonly catalog: CatalogService,
    private readonly stock: StockService,
    private readonly cache: Cache,
    private readonly database: Database,
  ) {}

  @Get('unlocked/catalog')
  async unlockedCatalog(): Promise<unknown> {
    return (await this.catalog.cached()) ?? this.catalog.loadIntoCache();
  }

  @Post('unlocked/products/:id/reserve')
  unlockedReserve(@Param('id', ParseIntPipe) id: number): Promise<unknown> {
    return this.stock.takeOne(id);
  }

  @Delete('cache')
  emptyCache(): Promise<void> {
    return this.cache.delete(CATALOG_KEY);
  }

  @Get('journal')
  journal(@Query('event') event = ''): Promise<unknown[]> {
    return this.database.query('SELECT * FROM journal WHERE event LIKE ? ORDER BY rowid', `${event}%`);
  }
}
