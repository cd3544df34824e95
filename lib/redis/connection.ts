import { setImmediate } from 'node:timers';
import { Command, type Redis } from 'ioredis';
import { runBlank } from '../core/base/blank-context.js';
import { Alarm, now } from '../core/base/clock.js';
import { Capabilities } from './capabilities.js';
import { type Dialled, hangUp } from './dial.js';
import { Failure } from './failures.js';

/** A socket that has been quiet for this long may have been dropped, without a word, by a firewall on the way. */
const IDLE = 1000;

/** What the system's buffers hold of a request goes on leaving unseen. It is taken to be this much, at 2 Mbit/s. */
const MOST_BUFFERED = 4 * 1024 * 1024;
const BYTES_PER_MS = 250;

const AS_TEXT = { replyEncoding: 'utf8' } as const;

/** One socket's life. It ends at the first sign of trouble, failing whatever is in flight. */
export class Connection {
  /** Scripts that this server is known to have. */
  readonly scripts = new Set<string>();
  readonly opened: Promise<Redis>;
  /** Learned while it opens. Until then nothing is known. */
  capabilities = new Capabilities();
  /** Why it ended, once it has. */
  failure: Failure | undefined;
  private redis: Redis | undefined;
  private readonly dialling = new AbortController();
  private inFlight = 0;
  /** When an answer last came, or a request was made with none in flight. */
  private lastProgressAt = now();
  private lastBytesAt = 0;
  /** How much of a write the system had yet to take, when that was last looked at. */
  private unsent = 0;
  /** Time for large requests to arrive, and how many answers are due until they all have. */
  private sending = { time: 0, answers: 0 };
  /** The latest round trip. Only a request with none ahead of it shows one, since answers come in bunches. */
  private latency = 0;
  private isTimingRoundTrip = false;
  /** Nothing has been answered since it was idle. */
  private wasIdle = false;
  /** How long a silence ends it. That is the timeout, unless a request in flight cannot wait so long. */
  private patience: number;
  // After a blocked event loop the answer may be waiting unread, so let I/O run before judging.
  private readonly alarm = new Alarm(() => setImmediate((rangAt) => this.checkProgress(rangAt), now()));

  constructor(
    connect: (signal: AbortSignal) => Promise<Dialled>,
    private readonly timeout: number,
    private readonly onEnd: (wasOpen: boolean) => void,
  ) {
    this.patience = timeout;
    this.opened = connect(this.dialling.signal).then((dialled) => this.adopt(dialled));
    this.opened.catch((error: unknown) => this.end(Failure.of(error, 'unreachable')));
  }

  get isOpen(): boolean {
    return this.redis !== undefined && this.failure === undefined;
  }

  /** Rejects with a `Failure`, and within the timeout. */
  async whenOpen(): Promise<void> {
    await within(this.timeout, this.opened);
    if (this.failure) throw new Failure('unreachable', this.failure.message);
  }

  /** Rejects with a `Failure`, and within the timeout unless earlier requests are still being answered. */
  request<T>(send: (redis: Redis) => Promise<T>): Promise<T> {
    if (!this.redis || this.failure) return this.whenOpen().then(() => this.request(send));
    const answer = send(this.redis);
    this.noteRequest();
    return answer.then(this.onAnswer, this.onError);
  }

  /** As `request` with fewer promises, for a connection that has opened. */
  command(
    name: string,
    args: string[],
    onReply: (reply: unknown) => void,
    onFailure: (failure: Failure) => void,
  ): void {
    // Given to the constructor, the arguments would be flattened and converted, which is slow and which text does not need.
    const command = new Command(name, [], AS_TEXT);
    command.args = args;
    ((this.redis as Redis).sendCommand(command) as Promise<unknown>).then(
      (reply) => onReply(this.onAnswer(reply)),
      (error: unknown) => onFailure(this.noteError(error)),
    );
    // Sent first, so that Redis works meanwhile.
    this.noteRequest();
  }

  /** Holds back what is sent until `uncork`, which writes it all at once. */
  cork(): void {
    this.redis?.stream.cork();
  }

  uncork(): void {
    this.redis?.stream.uncork();
  }

  /** Shortens the timeout until what is in flight has been answered, but never to less than the network needs. */
  expectAnswerWithin(patience: number): void {
    const shortened = Math.max(patience, 2 * this.latency);
    if (this.inFlight === 0 || shortened >= this.patience) return;
    this.patience = shortened;
    this.alarm.ringBy(this.lastProgressAt + shortened);
  }

  /** To be called after sending a large request, which cannot be answered until all of it has arrived. */
  allowForSending(bytes: number): void {
    const time = Math.min(bytes, MOST_BUFFERED) / BYTES_PER_MS;
    this.sending = { time: Math.max(time, this.sending.time), answers: this.inFlight };
  }

  end(failure: Failure): void {
    if (this.failure) return;
    this.failure = failure;
    this.alarm.cancel();
    runBlank(() => {
      this.dialling.abort();
      if (this.redis) hangUp(this.redis);
      this.onEnd(this.redis !== undefined);
    });
  }

  private readonly onAnswer = <T>(answer: T): T => {
    this.noteProgress();
    return answer;
  };

  private readonly onError = (error: unknown): never => {
    throw this.noteError(error);
  };

  private noteError(error: unknown): Failure {
    this.noteProgress();
    const failure = Failure.of(error, 'dropped');
    return failure.kind === 'dropped' ? (this.failure ?? failure) : failure;
  }

  /** The alarm is never cancelled for an answer: it is cheaper to let it ring for nothing once in a timeout. */
  private noteRequest(): void {
    if (this.inFlight++ > 0 || this.failure) return;
    const time = now();
    this.wasIdle = time - this.lastProgressAt >= IDLE;
    this.isTimingRoundTrip = true;
    this.lastProgressAt = time;
    this.alarm.ringBy(time + this.timeout);
  }

  private noteProgress(): void {
    const time = now();
    if (this.isTimingRoundTrip) this.latency = time - this.lastProgressAt;
    this.lastProgressAt = time;
    this.wasIdle = this.isTimingRoundTrip = false;
    if (this.sending.answers > 0 && --this.sending.answers === 0) this.sending.time = 0;
    if (--this.inFlight === 0) this.patience = this.timeout;
  }

  /** Only silence up to `rangAt` counts. The socket has been read since then, but perhaps not lately. */
  private checkProgress(rangAt: number): void {
    if (this.inFlight === 0 || this.failure) return;
    const unsent = unsentBytesOf(this.redis as Redis);
    if (unsent !== this.unsent && this.sending.answers > 0) this.lastBytesAt = now();
    this.unsent = unsent;
    const deadline = Math.max(this.lastProgressAt, this.lastBytesAt) + this.patience + this.sending.time;
    if (rangAt < deadline) return this.alarm.ringBy(deadline);
    // In these cases the socket is the suspect rather than the server, so requests get a second try at once.
    const kind = this.wasIdle || this.patience < this.timeout ? 'dropped' : 'silent';
    this.end(new Failure(kind, `no answer within ${Math.round(this.patience)} ms`));
  }

  private adopt({ redis, capabilities }: Dialled): Redis {
    this.redis = redis;
    this.capabilities = capabilities;
    // Opening takes several round trips, so this errs on the long side.
    this.latency = (now() - this.lastProgressAt) / 2;
    this.lastProgressAt = now();
    const drop = () => this.end(new Failure('dropped', 'the connection closed'));
    // The socket's own event, because fake timers hold back ioredis's.
    redis.on('error', drop).stream.once('close', drop);
    // A large answer can take longer than the timeout to arrive.
    redis.stream.on('data', () => (this.lastBytesAt = now()));
    if (this.failure) hangUp(redis);
    else if (redis.status !== 'ready') drop();
    return redis;
  }
}

interface Handle {
  readonly writeQueueSize?: number;
  /** Under TLS, the socket's own. */
  readonly _parent?: Handle;
}

/** Node has no public measure of a write's progress. Without this one, only `allowForSending`'s time is given. */
function unsentBytesOf({ stream }: Redis): number {
  const handle = (stream as { _handle?: Handle | null })._handle;
  return (handle?._parent ?? handle)?.writeQueueSize ?? 0;
}

/** Connecting may take longer than a request can wait. It goes on, for the sake of later ones. */
export function within<T>(timeout: number, task: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = () => reject(new Failure('slow', `not connected within ${timeout} ms`));
    const alarm = new Alarm(giveUp);
    alarm.ringBy(now() + timeout);
    void task.then(resolve, reject).finally(() => alarm.cancel());
  });
}
