// From whatever the caller passed to valid, normalised copies. Pure.

import { messageOf, type Problem } from '../../base/errors.ts';
import { isBuiltInGroup, refOf, splitApiVersion } from '../../objects/identity.ts';
import { LIMITS } from '../../objects/limits.ts';
import { flattenLists } from '../../objects/lists.ts';
import { normalise } from '../../objects/normalise.ts';
import { originOf, placeOf, type Origin } from '../../objects/origin.ts';
import { formatPath } from '../../objects/path.ts';
import { NotJson, toPlain, unwrap } from '../../objects/plain.ts';
import type { KubeObject } from '../../objects/types.ts';
import { flawsOf, type Flaw } from '../../objects/validate.ts';
import { describeType, isMap, stringAt } from '../../objects/values.ts';

export interface Prepared {
  readonly object: KubeObject;
  readonly origin: Origin | undefined;
}

export interface Input {
  readonly objects: readonly Prepared[];
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
}

export function prepare(manifests: Iterable<unknown>): Input {
  const [objects, problems, warnings]: [Prepared[], Problem[], Problem[]] = [[], [], []];
  const items = [...manifests].flatMap((manifest) => flattenLists(isMap(manifest) ? unwrap(manifest) : manifest));
  if (items.length > LIMITS.objects)
    return { objects, warnings, problems: [{ message: `an app can have at most ${LIMITS.objects} objects` }] };

  for (const [index, item] of items.entries()) {
    const origin = originOf(item);
    const report = (list: Problem[], flaws: readonly Flaw[]): void => {
      for (const { path, message, hint } of flaws) {
        const about = isIdentified(item) ? { object: refOf(item) } : origin ? {} : { file: `objects[${index}]` };
        list.push({ ...about, ...placeOf(origin, path), message, ...(hint && { hint }) });
      }
    };
    try {
      const dropsNulls = nullMeansAbsent(item);
      const copy = toPlain(item, dropsNulls);
      const flaws = isMap(copy)
        ? flawsOf(copy)
        : [{ path: [], message: `expected a Kubernetes object, but found ${describeType(copy)}` }];
      report(problems, flaws);
      if (flaws.length > 0) continue;
      const object = copy as KubeObject;
      if (!dropsNulls) object.metadata = toPlain(object.metadata, true) as KubeObject['metadata'];
      report(warnings, normalise(object));
      objects.push({ object, origin });
    } catch (error) {
      const path = error instanceof NotJson ? error.path : [];
      report(problems, [{ path, message: `${formatPath(path)} ${messageOf(error)}`.trim() }]);
    }
  }
  return { objects, problems, warnings };
}

function isIdentified(item: unknown): item is KubeObject {
  return (
    ['apiVersion', 'kind', 'metadata.name'].every((path) => stringAt(item, path)) &&
    typeof (item as KubeObject).metadata.namespace !== 'object'
  );
}

/** A custom resource may mean something by null, as Helm values do. */
function nullMeansAbsent(item: unknown): boolean {
  return isBuiltInGroup(splitApiVersion(stringAt(item, 'apiVersion') ?? '').group);
}
