// Helm's grammar for `--set` and its kin: commas between pairs, dots between keys, `[0]` for an item, `{a,b}` for a
// list, and a backslash before any character that is meant as it is. Pure.

import { exactInteger, tryParseJson } from '../objects/data/json.ts';
import type { Location } from '../objects/data/path.ts';

/** `typed` is for `--set`, and `text` for `--set-string` and `--set-file`. */
export type ValueSyntax = 'typed' | 'text' | 'json' | 'literal';

export interface Pair {
  readonly component: string | undefined;
  readonly path: Location;
  readonly value: unknown;
}

/** Helm's limits. */
const [MOST_INDEX, MOST_DOTS] = [65_536, 30];

/** Undefined if the text is not of this grammar. `COMPONENT:` before a key holds for the later pairs too. */
export function parsePairs(written: string, syntax: ValueSyntax): Pair[] | undefined {
  const scanner = new Scanner(written, syntax);
  const pairs: Pair[] = [];
  while (!scanner.isAtEnd) {
    const component = scanner.take(/([\w.-]+):/y) ?? pairs.at(-1)?.component;
    const path = scanner.path();
    const value = path && scanner.value();
    if (!path || value === undefined) return undefined;
    pairs.push({ component, path, value });
  }
  return pairs;
}

class Scanner {
  readonly #text: string;
  readonly #syntax: ValueSyntax;
  #position = 0;

  constructor(text: string, syntax: ValueSyntax) {
    this.#text = text;
    this.#syntax = syntax;
  }

  get isAtEnd(): boolean {
    return this.#position >= this.#text.length;
  }

  /** Passes over a match of a sticky pattern, and gives its first group if it has one. */
  take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#position;
    const match = pattern.exec(this.#text);
    if (match) this.#position = pattern.lastIndex;
    return match?.[1] ?? match?.[0];
  }

  /** Reads up to and including the `=`. */
  path(): Location | undefined {
    const path: (string | number)[] = [];
    let dots = 0;
    do {
      const key = this.#syntax === 'literal' ? this.take(/[^=[.]*/y) : this.#until('=[,.');
      if (!key || dots++ > MOST_DOTS) return undefined;
      path.push(key);
      // Helm has no `["a.b"]`, but a single `--set` does.
      for (let step; (step = this.take(/\[(\d+|"[^"]+")\]/y));) {
        if (Number(step) > MOST_INDEX) return undefined;
        path.push(step.startsWith('"') ? step.slice(1, -1) : Number(step));
      }
    } while (this.take(/\./y));
    return this.take(/=/y) ? path : undefined;
  }

  /** Reads up to and including the comma. */
  value(): unknown {
    if (this.#syntax === 'literal') return this.take(/.*/sy);
    const value = this.#syntax === 'json' ? this.#json() : this.take(/\{/y) ? this.#list() : this.#scalar(',');
    this.take(/,/y);
    return value;
  }

  #list(): unknown[] | undefined {
    const items: unknown[] = [];
    do items.push(this.#scalar(',}'));
    while (this.take(/,/y));
    return this.take(/\}/y) ? items : undefined;
  }

  #scalar(stops: string): unknown {
    const text = this.#until(stops);
    if (this.#syntax !== 'typed') return text;
    if (/^(true|false|null)$/i.test(text)) return JSON.parse(text.toLowerCase());
    if (!/^(0|[1-9]\d*|[-+]\d+)$/.test(text)) return text;
    return BigInt.asIntN(64, BigInt(text)) === BigInt(text) ? exactInteger(BigInt(text)) : text;
  }

  /** The value ends at the first comma outside its strings and brackets. */
  #json(): unknown {
    let [text, depth] = ['', 0];
    while (!this.isAtEnd && (depth > 0 || this.#text[this.#position] !== ',')) {
      const token = this.take(/"[^"\\]*(?:\\.[^"\\]*)*"|./sy) ?? '';
      depth += Number(token === '[' || token === '{') - Number(token === ']' || token === '}');
      text += token;
    }
    // In a list, so that a large integer stays exact.
    return text.trim() ? (tryParseJson(`[${text}]`) as unknown[] | undefined)?.[0] : null;
  }

  #until(stops: string): string {
    return (this.take(new RegExp(`(?:[^\\\\${stops}]+|\\\\.?)*`, 'sy')) ?? '').replace(/\\(.?)/gs, '$1');
  }
}
