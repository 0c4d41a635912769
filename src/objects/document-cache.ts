// Most of the time of an unchanged apply would go on parsing. So the engine remembers, by a hash of its text, which
// objects each document gave, and a loader can hand over a known document unread.

/** `context` is whatever else decides the objects that the text becomes. */
export type DocumentLookup = (text: string, context?: string) => { readonly id: string; readonly isKnown: boolean };

/** Stands among loaded objects for those of one known document. */
export class CachedDocument {
  readonly id: string;
  readonly read: () => unknown[];
  /** Those that the loader puts on each of them. */
  readonly annotations: Readonly<Record<string, string>>;

  constructor(id: string, read: () => unknown[], annotations: CachedDocument['annotations']) {
    this.id = id;
    this.read = read;
    this.annotations = annotations;
  }
}
