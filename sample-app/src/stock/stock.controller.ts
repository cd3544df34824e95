import { Controller, Param, ParseIntPipe, Post } from '@nestjs/common';
import { StockService } from './stock.service.js';

@Controller('products')
export class StockController {
  constructor(private readonly stock: StockService) {}

  @Post(':id/reserve')
  reserve(@Param('id', ParseIntPipe) id: number): Promise<{ left: number }> {
    return this.stock.reserve(id);
  }
}
