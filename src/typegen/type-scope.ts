import { byText } from '../base/collections.ts';
import { importName, namespaceName } from './syntax.ts';

/** Where types are declared: the namespace of one API version in its group's file, or the top of the shared file. */
export class TypeScope {
  readonly file: string;
  readonly namespace: string | undefined;
  /** The other files that its types refer to. */
  readonly imports = new Set<string>();
  readonly #declarations = new Map<string, string>();
  /** For each name that is taken, the last number that was put after it. */
  readonly #taken = new Map<string, number>();

  constructor(file: string, version?: string) {
    this.file = file;
    this.namespace = version === undefined ? undefined : namespaceName(version);
  }

  /** Takes the first of the names that is free, or else the last one with a number. */
  reserve(...candidates: string[]): string {
    const last = candidates.at(-1) ?? '';
    let name = candidates.find((candidate) => !this.#taken.has(candidate));
    while (name === undefined || this.#taken.has(name)) {
      const count = (this.#taken.get(last) ?? 1) + 1;
      this.#taken.set(last, count);
      name = `${last}${count}`;
    }
    this.#taken.set(name, 1);
    return name;
  }

  /** An alias and not an interface, since only an alias can be assigned to `Record<string, unknown>`. */
  declare(name: string, type: string, comment = '', parameters = ''): void {
    this.#declarations.set(name, `${comment}export type ${name}${parameters} = ${type};`);
  }

  /** How a type of `owner` is written here. */
  refer(owner: TypeScope, name: string): string {
    if (owner === this) return name;
    if (owner.file !== this.file) this.imports.add(owner.file);
    return [owner.file !== this.file && importName(owner.file), owner.namespace, name].filter(Boolean).join('.');
  }

  declarations(): string[] {
    return [...this.#declarations].sort(byText(([name]) => name)).map(([, text]) => text);
  }
}
