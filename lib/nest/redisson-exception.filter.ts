import type { ServerResponse } from 'node:http';
import {
  type ArgumentsHost,
  Catch,
  ConflictException,
  type ExceptionFilter,
  HttpException,
  ServiceUnavailableException,
} from '@nestjs/common';
import { throwError } from 'rxjs';
import { sharedLog } from '../client/engine.js';
import {
  ClientClosedError,
  LockBusyError,
  type RedissonError,
  RedisRefusedError,
  RedisUnavailableError,
} from '../core/contract/errors.js';
import { CancelledWait } from './cancelled-wait.js';

/** What the responses of Express and Fastify have in common. */
interface Reply {
  raw?: ServerResponse;
  status(code: number): Reply;
  header(name: string, value: string): Reply;
  send(body: unknown): unknown;
}

/** A socket of socket.io, or of ws, which alone has a `readyState`. */
interface Socket {
  readyState?: number;
  send(message: string): void;
  emit(event: string, payload: unknown): void;
}

/** What a caller is told. It never names the lock. */
interface Answer {
  readonly exception: HttpException;
  readonly code: string;
  readonly grpcStatus: number;
  /** Redis would say no again, so the caller is not invited to retry. */
  readonly isFinal?: boolean;
}

/** The status that proxies log for a client that left before its answer. */
const CLIENT_CLOSED_REQUEST = 499;
const GRPC = { CANCELLED: 1, ABORTED: 10, INTERNAL: 13, UNAVAILABLE: 14 };

/**
 * Answers 409 for a busy lock and 503 for an unavailable or closed client, with `Retry-After` and without naming the
 * lock. A wait that its `signal` cancelled gets 499, or 409 for a timeout. GraphQL, WebSocket and RPC clients get the
 * error's `code`, and gRPC clients a status. Any other handler, such as a queue's, fails as it would with no filter.
 *
 * @example
 * app.useGlobalFilters(new RedissonExceptionFilter()); // a gateway needs its own `@UseFilters`
 */
@Catch(LockBusyError, RedisUnavailableError, ClientClosedError, CancelledWait)
export class RedissonExceptionFilter implements ExceptionFilter {
  /** Called by Nest. */
  catch(error: RedissonError, host: ArgumentsHost): unknown {
    const answer = answerTo(error);
    const { exception, code } = answer;
    const transport = transportOf(host);
    // Nest then logs it. Its `nackOnInternalError` acts only on an error that no filter has answered.
    if (transport === 'rabbit event') return undefined;
    if (MAY_HAVE_NO_CALLER.has(transport)) sharedLog.warn(`A handler failed with ${code}: ${error.message}`);
    else if (error instanceof RedisUnavailableError) sharedLog.warn(error.message);

    switch (transport) {
      case 'http':
        return respond(host.switchToHttp().getResponse(), answer);
      case 'begun response':
        return breakOff(host.switchToHttp().getResponse());
      case 'grpc':
        return throwError(() => ({ code: answer.grpcStatus, message: exception.message }));
      case 'rpc':
        return throwError(() => ({ ...(exception.getResponse() as object), code }));
      case 'ws':
        return notify(host.switchToWs().getClient(), { status: 'error', message: exception.message, code });
      case 'graphql':
        throw graphQlErrorOf(answer);
      case 'other':
        // Nest would make whatever is returned the handler's result, and a queue would acknowledge the message.
        throw error;
    }
  }
}

type Transport = 'http' | 'begun response' | 'grpc' | 'rpc' | 'rabbit event' | 'ws' | 'graphql' | 'other';

/** Nobody may hear of a failure on these, so it is logged. Nest does not tell a filter an event from a request. */
const MAY_HAVE_NO_CALLER = new Set<Transport>(['rpc', 'begun response', 'other']);

function transportOf(host: ArgumentsHost): Transport {
  const type = host.getType<string>();
  if (type === 'ws' || type === 'graphql') return type;
  if (type === 'rpc') return rpcTransportOf(host.getArgs());
  // Nest also says 'http' for a library's handler, if the library names no type.
  const response = type === 'http' && host.switchToHttp().getResponse<Reply | ServerResponse>();
  if (!response || !(hasMethod(response, 'status') || hasMethod(response, 'writeHead'))) return 'other';
  return rawOf(response).headersSent ? 'begun response' : 'http';
}

function rpcTransportOf(args: unknown[]): Transport {
  if (isCalledForLibrary()) return 'other';
  if (args.some((arg) => hasMethod(arg, 'sendMetadata'))) return 'grpc';
  const context = args[1] as { getMessage(): { properties?: { replyTo?: string } } };
  return hasMethod(context, 'getChannelRef') && !context.getMessage().properties?.replyTo ? 'rabbit event' : 'rpc';
}

/**
 * A library may call its own handlers 'rpc'. Before Nest 12 an Observable is a result there, however it ends, while a
 * microservice does not survive a throw. Both can have any arguments, so only the filter's caller tells them apart.
 */
function isCalledForLibrary(): boolean {
  const { stackTraceLimit } = Error;
  // An app may have turned stack traces off.
  Reflect.set(Error, 'stackTraceLimit', 20);
  const { stack = '' } = new Error();
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return stack.includes('ExternalExceptionsHandler');
}

function hasMethod(value: unknown, name: string): boolean {
  return typeof (value as Record<string, unknown> | null | undefined)?.[name] === 'function';
}

function answerTo(error: Error): Answer {
  if (error.name === 'AbortError') {
    const body = { statusCode: CLIENT_CLOSED_REQUEST, message: 'The request was cancelled.' };
    return { exception: new HttpException(body, CLIENT_CLOSED_REQUEST), code: 'CANCELLED', grpcStatus: GRPC.CANCELLED };
  }
  if (error instanceof LockBusyError || error.name === 'TimeoutError') {
    const exception = new ConflictException('The resource is busy. Try again shortly.');
    return { exception, code: 'LOCK_BUSY', grpcStatus: GRPC.ABORTED };
  }
  const { code } = error as RedissonError;
  if (error instanceof RedisRefusedError) {
    const exception = new ServiceUnavailableException('The service is unavailable.');
    return { exception, code, grpcStatus: GRPC.INTERNAL, isFinal: true };
  }
  const exception = new ServiceUnavailableException('The service is unavailable. Try again shortly.');
  return { exception, code, grpcStatus: GRPC.UNAVAILABLE };
}

/** Not the `HttpException` itself, whose code Nest's Apollo driver would replace with INTERNAL_SERVER_ERROR. */
function graphQlErrorOf({ exception, code }: Answer): Error {
  const extensions = { code, status: exception.getStatus(), originalError: exception.getResponse() };
  return Object.assign(new Error(exception.message), { extensions });
}

function rawOf(response: Reply | ServerResponse): ServerResponse {
  return (response as Reply).raw ?? (response as ServerResponse);
}

function respond(response: Reply | ServerResponse, { exception, isFinal }: Answer): void {
  // The route may have set a content type of its own, under which Fastify refuses an object.
  const headers = { 'Content-Type': 'application/json; charset=utf-8', ...(!isFinal && { 'Retry-After': '1' }) };
  if ('status' in response) {
    for (const [name, value] of Object.entries(headers)) response.header(name, value);
    response.status(exception.getStatus()).send(exception.getResponse());
  } else {
    // Fastify gives middleware Node's own response.
    response.writeHead(exception.getStatus(), headers).end(JSON.stringify(exception.getResponse()));
  }
}

/** Ending it would pass half an answer off as a whole one. */
function breakOff(response: Reply | ServerResponse): void {
  const raw = rawOf(response);
  if (!raw.writableEnded) raw.destroy();
}

/** Sends the `exception` event, as Nest does for a `WsException`. */
function notify(socket: Socket, data: object): void {
  if (typeof socket.readyState === 'number') socket.send(JSON.stringify({ event: 'exception', data }));
  else socket.emit('exception', data);
}
