import { Test } from '@nestjs/testing';
import { LockBusyError, LockLostError } from 'nestjs-redisson';
import { RedissonTestingModule, TestLocks } from 'nestjs-redisson/testing';
import { jest } from '@jest/globals';
import { StockService } from './stock.service.js';
import { Database } from '../storage/database.js';

jest.useFakeTimers();

describe('StockService', () => {
  let module, service, locks, stock, onRead;

  beforeEach(async () => {
    stock = 3;
    onRead = undefined;
    const database = {
      query: async () => (onRead?.(), [{ stock }]),
      execute: async (_sql, left) => (stock = left),
    };
    module = await Test.createTestingModule({
      imports: [RedissonTestingModule.forRoot()],
      providers: [StockService, { provide: Database, useValue: database }],
    }).compile();
    service = module.get(StockService);
    locks = module.get(TestLocks);
  });

  afterEach(() => module.close());

  it('sells no more than there is', async () => {
    const results = await Promise.allSettled(Array.from({ length: 10 }, () => service.reserve(11)));
    expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(3);
    expect(locks.taken).toContainEqual({ name: 'product-11-lock', kind: 'plain' });
  });

  it('gives up on a product that another instance keeps locked', async () => {
    locks.holdElsewhere('product-11-lock');
    const outcome = expect(service.reserve(11)).rejects.toThrow(LockBusyError);
    await jest.advanceTimersByTimeAsync(10_000);
    await outcome;
  });

  it('writes nothing once its lock is lost', async () => {
    onRead = () => locks.lose('product-11-lock');
    await expect(service.reserve(11)).rejects.toThrow(LockLostError);
    expect(stock).toBe(3);
  });
});
