// Reads another tool's object, and remembers what was read, so that no field can be dropped without a word. Pure.

import { durationOf } from '../../base/clock.ts';
import { child, formatPath, type Location } from '../../objects/data/path.ts';
import { describeType, isMap, type JsonObject } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';

/** Keeps an App from doing what its original would not: `manual` until a plan is approved, `suspend` until it is edited. */
export type Hold = 'manual' | 'suspend';

/** What all the fields of one object share. */
interface Reading {
  readonly object: KubeObject;
  readonly read: Set<string>;
  readonly report: (field: Field, message: string, hold?: Hold) => void;
}

export class Field {
  readonly location: Location;
  /** Looking at this does not count as reading the field. */
  readonly value: unknown;
  readonly #reading: Reading;

  private constructor(reading: Reading, location: Location, value: unknown) {
    this.#reading = reading;
    this.location = location;
    this.value = value ?? undefined;
  }

  static of(object: KubeObject, report: Reading['report']): Field {
    return new Field({ object, read: new Set(), report }, [], object);
  }

  get object(): KubeObject {
    return this.#reading.object;
  }

  get path(): string {
    return formatPath(this.location);
  }

  get isSet(): boolean {
    return this.value !== undefined;
  }

  /** By a dotted path that is written in the code. */
  at(path: string): Field {
    return path.split('.').reduce<Field>((field, key) => field.#child(key), this);
  }

  items(): Field[] {
    return Array.isArray(this.value) ? this.value.map((_, index) => this.#child(index)) : [];
  }

  entries(): [string, Field][] {
    return Object.keys(isMap(this.value) ? this.value : {}).map((key) => [key, this.#child(key)]);
  }

  /** As in Go, an empty text is none. */
  text(): string | undefined {
    return this.#take('text', (value) => typeof value === 'string') || undefined;
  }

  flag(): boolean | undefined {
    return this.#take('true or false', (value) => typeof value === 'boolean');
  }

  number(): number | undefined {
    return this.#take('a number', (value) => typeof value === 'number');
  }

  /** With all that is in it. */
  map(): JsonObject | undefined {
    return this.#take('a map', isMap);
  }

  texts(): string[] {
    return this.items().flatMap((item) => item.text() ?? []);
  }

  /** A Go duration, in the units that an App takes. */
  duration(): string | undefined {
    const isDuration = (value: unknown): value is string => typeof value === 'string' && !!durationOf(value);
    let rest = Math.ceil(durationOf(this.#take('a duration such as 5m', isDuration) ?? '') ?? 0);
    const parts = Object.entries({ h: 3_600_000, m: 60_000, s: 1000, ms: 1 }).map(([unit, size]) => {
      const count = Math.floor(rest / size);
      rest %= size;
      return count ? `${count}${unit}` : '';
    });
    return parts.join('') || undefined;
  }

  /** For a field that needs no equivalent. */
  skip(): void {
    this.#reading.read.add(this.path);
  }

  /** Says that the field is not carried over. */
  drop(why: string, hold?: Hold): undefined {
    this.skip();
    this.remark(`is not carried over: ${why}`, hold);
    return undefined;
  }

  /** `message` follows the field's path. */
  remark(message: string, hold?: Hold): void {
    this.#reading.report(this, `${this.path} ${message}`, hold);
  }

  /** The single values at or below this field that nothing has read. */
  unread(): Field[] {
    if (!this.isSet || this.#reading.read.has(this.path)) return [];
    if (typeof this.value !== 'object') return [this];
    return [...this.items(), ...this.entries().map(([, field]) => field)].flatMap((field) => field.unread());
  }

  /** The field that holds this one, and is `depth` steps from the top. */
  ancestor(depth: number): Field {
    const location = this.location.slice(0, depth);
    return new Field(this.#reading, location, location.reduce<unknown>(child, this.object));
  }

  #child(key: string | number): Field {
    return new Field(this.#reading, [...this.location, key], child(this.value, key));
  }

  #take<Value>(wanted: string, fits: (value: unknown) => value is Value): Value | undefined {
    const { value } = this;
    this.skip();
    if (fits(value)) return value;
    return this.isSet ? this.drop(`it must be ${wanted}, but is ${describeType(value)}`, 'suspend') : undefined;
  }
}
