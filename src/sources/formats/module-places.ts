// Where in a module something happened: the literal that made an object, and the line that threw an error.

import { isAbsolute, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { attempt } from '../../base/errors.ts';
import { isMap } from '../../objects/data/values.ts';
import { isInstalled } from './module-imports.ts';
import { NOTE_OBJECT, type LineTree } from './module-transform.ts';

interface ObjectLiteral {
  readonly file: string;
  readonly lines: LineTree;
}

/** The end of a line of a stack, or of a parser's message. */
const FRAME = /(?:^\s*(?:at (?:async )?)?|\()((?:file:\/\/|\/|[A-Za-z]:[\\/]).*?):(\d+)(?::\d+)?\)?$/gm;

/** The literals of the modules that one thread has compiled, and the objects that came of them. */
export class Literals {
  readonly #byPath = new Map<string, ObjectLiteral[]>();
  readonly #byObject = new WeakMap<object, ObjectLiteral | undefined>();

  /** It sets a global, so it is only for a thread of our own. */
  constructor() {
    const value = (object: object, path: string, index: number): object => {
      this.#byObject.set(object, this.#byPath.get(path)?.[index]);
      return object;
    };
    Object.defineProperty(globalThis, NOTE_OBJECT, { value });
  }

  /** `file` is what a problem calls the file at `path`. */
  set(path: string, file: string, literals: readonly LineTree[]): void {
    this.#byPath.set(
      path,
      literals.map((lines) => ({ file, lines })),
    );
  }

  /** The literal of each Kubernetes object in `copy`, which is `original` as plain data. */
  of(original: unknown, copy: unknown, found = new Map<unknown, ObjectLiteral>()): Map<unknown, ObjectLiteral> {
    if (typeof original !== 'object' || !original || typeof copy !== 'object' || !copy) return found;
    const isObject = isMap(copy) && typeof copy.kind === 'string';
    const literal = isObject && this.#byObject.get(original);
    if (literal) found.set(copy, literal);
    for (const key of isObject ? ['items'] : Object.keys(copy))
      this.of(Reflect.get(original, key), Reflect.get(copy, key), found);
    return found;
  }
}

/** A file's name in a problem: relative if the module's own is. */
export function nameBeside(entry: string, path: string): string {
  if (path === resolve(entry)) return entry;
  return isAbsolute(entry) ? path : relative('.', path);
}

/** The lines of the user's own code in an error's stack, the innermost first. `compiled` has the TypeScript files. */
export function placesOf(
  error: unknown,
  entry: string,
  compiled: ReadonlySet<string>,
): { file: string; line: number }[] {
  const trace = error instanceof Error ? `${error.message}\n${error.stack}` : '';
  const frames = [...trace.matchAll(FRAME)]
    .map(([, place = '', line]) => {
      const path = attempt(() => fileURLToPath(place)) ?? place;
      return { path, line: Number(line), isModule: path !== place || compiled.has(path) || path === resolve(entry) };
    })
    .filter(({ path }) => path === resolve(entry) || !isInstalled(path));
  // Below the user's code come trueup's frames, and those of a program that has it bundled.
  return frames
    .slice(0, frames.findLastIndex(({ isModule }) => isModule) + 1)
    .map(({ path, line }) => ({ file: nameBeside(entry, path), line }));
}
