// A failed download or export leaves a file that holds no object. Only the engine knows whether that file held members
// before, so a loader passes such files along with the objects.

/** A file that was read as a manifest, and gave no object. */
export interface EmptyFile {
  /** Spelled as the `Origin` of its objects would be. */
  readonly file: string;
  /** It holds a map or a list that reads as settings, like a values file, and not as a server's error. */
  readonly isData: boolean;
}

const EMPTY_FILES = Symbol('empty files');

/** Hides the files on the list, so that it stays a plain list. A copy of the list does not have them. */
export function withEmptyFiles<List extends object>(objects: List, files: readonly EmptyFile[]): List {
  return Object.defineProperty(objects, EMPTY_FILES, { value: files, configurable: true });
}

export function emptyFilesOf(objects: object): readonly EmptyFile[] {
  return (objects as { [EMPTY_FILES]?: readonly EmptyFile[] })[EMPTY_FILES] ?? [];
}
