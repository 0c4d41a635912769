import type { Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import type { Capabilities } from '../kube/capabilities.ts';
import type { Fields } from '../objects/data/values.ts';
import type { DocumentLookup } from '../objects/document-cache.ts';

/** Hears what a source draws on, before it does, and may throw to forbid it. */
export interface SourceAccess {
  /** A file, or a folder with all that is below it, or with `only` the files of such names. */
  read(path: string, only?: RegExp): void;
  /** The source at `file` can reach beyond its files. */
  run(file: string, why: string): void;
}

/** Everything that a source may draw on, besides its path. */
export interface SourceContext {
  /** The component's name, or else the app's. */
  readonly name: string;
  readonly namespace: string;
  readonly environment: string;
  readonly params: Fields;
  /** Undefined with no cluster. It is called only by the sources that need it. */
  readonly capabilities: () => Promise<Capabilities | undefined>;
  /** Where `lib/` and `vendor/` are looked for. */
  readonly root: string;
  readonly env: Environment;
  readonly helm?: { readonly release?: string | undefined; readonly hooks?: 'refuse' | 'skip' | undefined } | undefined;
  /** Put on every object. */
  readonly annotations?: Readonly<Record<string, string>> | undefined;
  readonly restartOnConfigChange?: boolean | undefined;
  readonly stdin?: AsyncIterable<Uint8Array | string> | undefined;
  readonly onWarning?: ((warning: Problem) => void) | undefined;
  /** For rendering with one set of parameters after another: the sources that take none, once they are loaded. */
  readonly reusable?: Map<string, Promise<object[]>> | undefined;
  readonly access?: SourceAccess | undefined;
  readonly signal?: AbortSignal | undefined;
  /** With it, documents that the engine knows come back as `Unread`. */
  readonly documentLookup?: Promise<DocumentLookup | undefined> | undefined;
}
