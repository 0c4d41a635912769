// No object names the patch, values file or import that helped to make it, and such a file may be empty on purpose. Only
// the engine knows whether the file held something before, so a loader passes these files along with the objects.

/** A file or a folder that objects were rendered from. */
export interface RendererInput {
  /** Spelled as an `Origin` would be. A folder ends in a slash. */
  readonly file: string;
  readonly isEmpty: boolean;
  readonly isValues?: true;
  /** What to do if it was emptied on purpose. */
  readonly hint?: string;
}

const INPUTS = Symbol('renderer inputs');

/** Hides the inputs on the list, so that it stays a plain list. A copy of the list does not have them. */
export function withInputs<List extends object>(objects: List, inputs: readonly RendererInput[]): List {
  return Object.defineProperty(objects, INPUTS, { value: inputs, configurable: true });
}

/** Undefined for a list that no loader made, such as a revision's. */
export function inputsOf(objects: object): readonly RendererInput[] | undefined {
  return (objects as { [INPUTS]?: readonly RendererInput[] })[INPUTS];
}
