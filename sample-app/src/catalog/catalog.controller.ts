import { Controller, Get } from '@nestjs/common';
import { CatalogService, type Category } from './catalog.service.js';

@Controller('catalog')
export class CatalogController {
  constructor(private readonly catalog: CatalogService) {}

  @Get()
  get(): Promise<Category[]> {
    return this.catalog.getCatalog();
  }
}
