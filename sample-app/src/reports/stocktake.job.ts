import { Injectable } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { WithLock } from 'nestjs-redisson';
import { Database } from '../storage/database.js';

@Injectable()
export class StocktakeJob {
  constructor(private readonly database: Database) {}

  /** Every instance ticks. `holdAtLeast` keeps one that ticks late from finding the lock free again. */
  @Cron('*/2 * * * * *')
  @WithLock('stocktake', { onBusy: 'skip', holdAtLeast: 1500 })
  async run(): Promise<void> {
    await this.database.record('stocktake');
  }
}
