import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get } from '@nestjs/common';
import { WithPermit } from 'nestjs-redisson';
import { Database } from '../storage/database.js';

@Controller('reports')
export class ReportsController {
  constructor(private readonly database: Database) {}

  /** Expensive, so all instances together run two at a time. */
  @Get('stock')
  @WithPermit('stock-report', { permits: 2, waitTime: 10_000 })
  async stock(): Promise<unknown[]> {
    await this.database.record('report began');
    const rows = await this.database.query('SELECT id, name, stock, price FROM products');
    await sleep(100);
    await this.database.record('report ended');
    return rows;
  }
}
