import { GoneException, Injectable, NotFoundException } from '@nestjs/common';
import { currentLock, WithLock } from 'nestjs-redisson';
import { Database } from '../storage/database.js';

@Injectable()
export class StockService {
  constructor(private readonly database: Database) {}

  /** A lock for each product, so that buyers of one do not wait for buyers of another. */
  @WithLock((id: number) => `product-${id}-lock`, { waitTime: 10_000 })
  async reserve(id: number): Promise<{ left: number }> {
    return this.takeOne(id);
  }

  async takeOne(id: number): Promise<{ left: number }> {
    const product = (await this.database.query<{ stock: number }>('SELECT stock FROM products WHERE id = ?', id)).at(0);
    if (!product) throw new NotFoundException();
    if (product.stock < 1) throw new GoneException('Sold out');
    currentLock()?.assertHeld();
    await this.database.execute('UPDATE products SET stock = ? WHERE id = ?', product.stock - 1, id);
    return { left: product.stock - 1 };
  }
}
