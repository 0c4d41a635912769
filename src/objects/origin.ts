import type { Problem } from '../base/errors.ts';
import type { ChartRender } from './chart-render.ts';
import type { Path } from './data/path.ts';

/** The file and lines that an object was read from. */
export interface Origin {
  readonly file: string;
  /** The ID of the document that it came from; see document-cache.ts. */
  readonly documentId?: string;
  /** For an object of a chart that was rendered for an app. */
  readonly render?: ChartRender | undefined;
  /** The fields that its chart would give other values at each render. */
  readonly generated?: readonly Path[] | undefined;
  /** Hides its component's secret parameters, of which a hidden field may have one among other text. */
  readonly scrub?: ((text: string) => string) | undefined;
  /** The values that `scrub` hides, so that another process can make it again. */
  readonly scrubbed?: readonly unknown[] | undefined;
  /** What `lineOf` searches, so that another process can make it again. */
  readonly document?: DocumentText | undefined;
  /** For an item of a list: where it is in the document. */
  readonly itemPath?: Path | undefined;
  /** The line of the field at `path`, or of its nearest ancestor in the file. Undefined for a generated object. */
  lineOf(path: Path): number | undefined;
}

/** A YAML or JSON document within the text between two `---` lines. */
export interface DocumentText {
  readonly text: string;
  readonly syntax: 'yaml' | 'json' | 'json-like';
  readonly offset: number;
  /** The line of the file that an offset into `text` is on. */
  readonly lineAt: (offset: number) => number;
}

const ORIGIN = Symbol('origin');

/** Hides the origin on the object, so that loaded objects stay plain and can be filtered and edited. */
export function setOrigin(object: object, origin: Origin): void {
  Object.defineProperty(object, ORIGIN, { value: origin, configurable: true });
}

export function originOf(object: unknown): Origin | undefined {
  return (object as { [ORIGIN]?: Origin } | null | undefined)?.[ORIGIN];
}

export function placeOf(origin: Origin | undefined, path: Path = []): Pick<Problem, 'file' | 'line'> {
  const line = origin?.lineOf(path);
  return origin ? { file: origin.file, ...(line !== undefined && { line }) } : {};
}
