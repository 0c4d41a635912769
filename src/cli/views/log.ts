import { setImmediate } from 'node:timers/promises';
import type { Problem } from '../../base/errors.ts';
import type { FieldChange } from '../../engine/index.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { LogEntry, LogLevel } from '../../runtime/index.ts';
import { fieldLines } from '../../views/fields.ts';
import { plainProblemLines } from '../../views/problems.ts';
import { withFlagsThroughout } from '../hints/index.ts';
import { safeJson, type Line, type Span, type Stream, type Style } from '../terminal/stream.ts';
import { layoutWithFlags } from './layout.ts';

const STYLES: Record<LogLevel, Style> = { debug: 'dim', info: 'green', warn: 'yellow', error: 'red' };
const LEVELS = Object.keys(STYLES);
/** Log collectors cut or drop a line of many kilobytes. */
const [MOST_FIELDS, LONGEST_VALUE] = [40, 300];

/** Puts into an entry's problems what its reader can do about them. */
export type Reword = (entry: LogEntry) => LogEntry;

/** A line of JSON for each entry, or lines for a person. */
export class LogView {
  readonly #stream: Stream;
  readonly #isJson: boolean;
  readonly #least: number;
  readonly #reword: Reword;
  readonly #unwritten: string[] = [];
  #printed: Promise<void> = Promise.resolve();

  constructor(stream: Stream, isJson: boolean, least: LogLevel, reword: Reword = withFlagsThroughout) {
    this.#reword = reword;
    this.#stream = stream;
    this.#isJson = isJson;
    this.#least = LEVELS.indexOf(least);
  }

  write(entry: LogEntry): void {
    if (LEVELS.indexOf(entry.level) < this.#least) return;
    const time = new Date().toISOString();
    const fields = entry.fields as readonly FieldChange[] | undefined;
    if (this.#isJson) this.#add({ time, ...this.#reword(entry), fields: fields?.slice(0, MOST_FIELDS).map(clipped) });
    else this.#printed = this.#printed.then(async () => this.#stream.print(await linesOf(time, this.#reword(entry))));
  }

  /** The entries of one turn of the event loop share one write, which on a pipe costs more than composing them. */
  #add(entry: object): void {
    if (this.#unwritten.push(`${safeJson(entry, 0)}\n`) > 1) return;
    this.#printed = setImmediate().then(() => this.#stream.raw(this.#unwritten.splice(0).join('')));
  }

  flushed(): Promise<void> {
    return this.#printed;
  }
}

function clipped(field: FieldChange): FieldChange {
  const clip = (value: unknown): unknown => {
    const text = typeof value === 'string' || value === undefined ? value : stringifyJson(value);
    return text && text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : value;
  };
  return { ...field, before: clip(field.before), after: clip(field.after) };
}

async function linesOf(time: string, { level, message, object, fields, problems, ...rest }: LogEntry): Promise<Line[]> {
  const details = Object.entries(rest).flatMap(([key, value]): Span[] =>
    value === undefined
      ? []
      : [['dim', ` ${key}=`], typeof value === 'string' && /^[^\s"]+$/.test(value) ? value : stringifyJson(value)],
  );
  const subject = typeof object === 'string' ? `: ${object}` : '';
  const severity = level === 'error' ? 'error' : 'warning';
  return [
    [['dim', time.slice(11, 19)], ' ', [STYLES[level], level.padEnd(5)], ' ', ['bold', message], subject, ...details],
    ...(await fieldLines((fields ?? []) as FieldChange[], layoutWithFlags())),
    ...((problems ?? []) as Problem[])
      .flatMap((one) => plainProblemLines(one, severity))
      .map((line) => ['    ', ...line]),
  ];
}
