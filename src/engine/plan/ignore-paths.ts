// Finds misspelt paths in `trueup.dev/ignore`. A path may rightly match nothing, as when it is for a field that a
// controller adds later, or comes from a rule for many kinds. So a path is reported only if no object has it, the
// object declares a field of nearly that name, and the server's schema rules the name out.

import { getOrSet } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { readSchemas } from '../../kube/openapi.ts';
import { pathsIn } from '../../objects/annotation-lists.ts';
import { child, formatPath, locate, type Location, type Path } from '../../objects/data/path.ts';
import { isMap, listAt, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';
import { IGNORE_ANNOTATION } from '../../objects/well-known.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';

type Schemas = ReadonlyMap<string, JsonObject>;

/** A step of a path that an object lacks, and the declared field beside it that has nearly the same name. */
interface NearMiss {
  readonly parent: Location;
  readonly written: string;
  readonly meant: Path;
}

const MOST_EDITS = 2;

/** The schemas are read only if there is a near miss. */
export async function misspeltIgnoreWarnings(
  client: Client,
  changed: readonly DesiredObject[],
  all: readonly DesiredObject[],
): Promise<Problem[]> {
  const published = new Map<string, Promise<Schemas>>();
  const schemasFor = ({ object, resource }: DesiredObject): Promise<Schemas> =>
    getOrSet(
      published,
      object.apiVersion,
      async () => new Map(await readSchemas(client, resource).catch(tolerate(403))),
    );
  const warnings: Problem[] = [];
  for (const item of changed)
    for (const path of pathsIn(item.object, IGNORE_ANNOTATION)) {
      const miss = nearMissIn(item.object, path);
      if (!miss || !rulesOut(await schemasFor(item), item, miss)) continue;
      if (all.some(({ object }) => locate(object, path).length > 0)) continue;
      const message = `ignores ${formatPath(path)}, but its kind has no such field`;
      const hint = `did you mean ${formatPath(miss.meant)}?`;
      warnings.push(
        problemAt(item, ['metadata', 'annotations', IGNORE_ANNOTATION], 'UnknownIgnorePath', message, hint),
      );
    }
  return warnings;
}

function nearMissIn(object: KubeObject, path: Path): NearMiss | undefined {
  const index = path.findIndex((_, end) => locate(object, path.slice(0, end + 1)).length === 0);
  const written = path[index];
  if (typeof written !== 'string') return undefined;
  for (const parent of locate(object, path.slice(0, index))) {
    const fields = parent.reduce<unknown>(child, object);
    const meant = isMap(fields) && nearest(written, Object.keys(fields), MOST_EDITS);
    if (meant) return { parent, written, meant: path.with(index, meant) };
  }
  return undefined;
}

/** False for a map with free keys, such as labels, and wherever the schema does not say. */
function rulesOut(schemas: Schemas, { ref }: DesiredObject, { parent, written }: NearMiss): boolean {
  const resolved = (schema: unknown): unknown => {
    const reference = stringAt(schema, '$ref') ?? stringAt(listAt(schema, 'allOf')[0], '$ref');
    return reference ? schemas.get(reference.slice(reference.lastIndexOf('/') + 1)) : schema;
  };
  const isOfKind = (schema: JsonObject): boolean =>
    listAt(schema, 'x-kubernetes-group-version-kind').some(
      (one) => own(one, 'kind') === ref.kind && own(one, 'group') === ref.group,
    );
  const schema = parent.reduce<unknown>(
    (above, step) =>
      resolved(
        typeof step === 'number'
          ? own(above, 'items')
          : (own(own(above, 'properties'), step) ?? own(above, 'additionalProperties')),
      ),
    [...schemas.values()].find(isOfKind),
  );
  if (!isMap(schema) || schema.additionalProperties || schema['x-kubernetes-preserve-unknown-fields']) return false;
  return isMap(schema.properties) && !Object.hasOwn(schema.properties, written);
}
