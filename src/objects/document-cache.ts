// Most of the time of an unchanged apply would go on parsing. So the engine remembers, by a hash of its text, which
// objects each document gave, and a loader can skip parsing a known document.

import type { Origin } from './origin.ts';

/** `context` is the rest of the cache key: whatever else affects the objects that the text gives. */
export type DocumentLookup = (text: string, context?: string) => { readonly id: string; readonly isKnown: boolean };

/** A placeholder, in a list of loaded objects, for the objects of a known document. `read` parses them. */
export class CachedDocument {
  readonly id: string;
  readonly read: () => unknown[];
  /** The annotations that the loader adds to each of the objects. */
  readonly annotations: Readonly<Record<string, string>>;
  /** What each of the objects has in its `Origin`. */
  readonly file: string | undefined;
  readonly render: Origin['render'];

  constructor(
    id: string,
    read: () => unknown[],
    annotations: CachedDocument['annotations'],
    { file, render }: Partial<Origin> = {},
  ) {
    this.id = id;
    this.read = read;
    this.annotations = annotations;
    this.file = file;
    this.render = render;
  }

  /** The same document, with a change to each object that is read from it. */
  map(change: (object: unknown) => unknown): CachedDocument {
    return new CachedDocument(this.id, () => this.read().map(change), this.annotations, this);
  }
}
