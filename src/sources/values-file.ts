import { describePlace, TrueupError } from '../base/errors.ts';
import { isMap } from '../objects/data/values.ts';
import { placeOf } from '../objects/origin.ts';
import { readDocuments } from './files.ts';
import type { Layer } from './params.ts';

export const VALUES_LAYER = 'values file';

/** Parameters from a file, such as a chart's values. As in Helm, the last of a repeated key counts. */
export async function readValues(file: string): Promise<Layer> {
  const [document, ...others] = await readDocuments(file, { repeatedKeys: 'last-wins' });
  const params = document?.value ?? {};
  if (!isMap(params) || others.length > 0)
    throw new TrueupError({ code: 'InvalidSource', file, message: 'must hold one map of parameters' });
  return { name: VALUES_LAYER, params, placeOf: (path) => describePlace(placeOf(document?.origin, path)) };
}
