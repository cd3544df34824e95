import { runBlank } from './blank-context.js';
import { systemClock } from './clock.js';

const WINDOW = 10_000;
const LINES_PER_WINDOW = 5;
/** Names, holders and figures: what differs between warnings of one kind. */
const PARTICULARS = /"(?:[^"\\]|\\.)*"|\d+/g;

export interface Log {
  warn(message: string): void;
}

/** Where lines end up, as Nest's `Logger` takes them. */
export interface LogOutput extends Log {
  error(message: string, stack?: string): void;
}

/**
 * Makes the user's logger safe to call from anywhere. It never throws, and it sees no async context, because the caller
 * who notices a fault is often not the one whom it concerns.
 */
export function isolated(logger: LogOutput): LogOutput {
  const write = (message: string, line: () => void) =>
    runBlank(() => {
      try {
        line();
      } catch {
        process.emitWarning(`The logger threw on this line: ${message}`, 'RedissonWarning');
      }
    });
  return {
    warn: (message) => write(message, () => logger.warn(message)),
    error: (message, stack) => write(message, () => logger.error(message, stack)),
  };
}

/** Writes the first few warnings of each kind, and then a count, so that no fault logs a line for each lock. */
export class SummarisingLog implements Log {
  private readonly recent = new Map<string, { count: number; latest: string }>();
  private readonly given = new Set<string>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly output: LogOutput) {}

  warn(message: string): void {
    const kind = message.replace(PARTICULARS, '');
    const count = (this.recent.get(kind)?.count ?? 0) + 1;
    this.recent.set(kind, { count, latest: message });
    this.timer ??= systemClock.setTimeout((log) => log.flush(), WINDOW, this).unref();
    if (count <= LINES_PER_WINDOW) this.output.warn(message);
  }

  /** For a fault in the user's code, with the stack of what it threw. None is left out, so the caller sets the pace. */
  error(message: string, thrown: unknown): void {
    this.output.error(message, stackOf(thrown));
  }

  /** For advice about a piece of the user's code, which `topic` identifies. */
  warnOnce(topic: string, message: string): void {
    if (this.given.has(topic)) return;
    this.given.add(topic);
    this.warn(message);
  }

  /** Writes the counts of what has been left out. */
  flush(): void {
    systemClock.clearTimeout(this.timer);
    this.timer = undefined;
    for (const { count, latest } of this.recent.values()) {
      const omitted = count - LINES_PER_WINDOW;
      if (omitted > 0)
        this.output.warn(`${omitted} more like this within ${WINDOW / 1000} s, the last being: ${latest}`);
    }
    this.recent.clear();
  }
}

function stackOf(thrown: unknown): string | undefined {
  const stack = (thrown as { stack?: unknown } | null | undefined)?.stack;
  return typeof stack === 'string' ? stack : undefined;
}
