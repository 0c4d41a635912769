export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

/** The message is a fixed phrase; variable data goes in the other fields. */
export interface LogEntry {
  readonly level: LogLevel;
  readonly message: string;
  readonly [field: string]: unknown;
}

/** A structured logger. The caller's `write` decides the format and the destination. */
export class Log {
  readonly #write: (entry: LogEntry) => void;
  readonly #context: object;

  constructor(write: (entry: LogEntry) => void, context: object = {}) {
    this.#write = write;
    this.#context = context;
  }

  /** A log that adds these fields to every entry. */
  with(context: object): Log {
    return new Log(this.#write, { ...this.#context, ...context });
  }

  write(level: LogLevel, message: string, fields: object = {}): void {
    this.#write({ level, message, ...this.#context, ...fields });
  }
}
