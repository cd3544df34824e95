import {
  type ArgumentsHost,
  Catch,
  ConflictException,
  type ExceptionFilter,
  type HttpException,
  ServiceUnavailableException,
} from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { throwError } from 'rxjs';
import { logger } from '../client/engine.js';
import { ClientClosedError, LockBusyError, RedisUnavailableError, type RedissonError } from '../core/errors.js';

/** Answers 409 for a busy lock and 503 for an unavailable or closed client, without naming the lock. */
@Catch(LockBusyError, RedisUnavailableError, ClientClosedError)
export class RedissonExceptionFilter extends BaseExceptionFilter implements ExceptionFilter {
  override catch(error: RedissonError, host: ArgumentsHost): unknown {
    if (error instanceof RedisUnavailableError) logger.warn(error.message);
    const exception: HttpException =
      error instanceof LockBusyError
        ? new ConflictException('The resource is busy. Try again shortly.')
        : new ServiceUnavailableException('The service is unavailable. Try again shortly.');
    if (host.getType() === 'http') return super.catch(exception, host);
    // Microservices take a filter's answer as an Observable; GraphQL takes an error.
    return host.getType() === 'rpc' ? throwError(() => exception.getResponse()) : exception;
  }
}
