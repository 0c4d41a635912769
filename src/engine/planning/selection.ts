// A run over some of an app's components leaves the members of the others just as they are.

import { messageOf, type Problem } from '../../base/errors.ts';
import { keyFor, kindKey, kindKeyOf, refOf } from '../../objects/identity.ts';
import { COMPONENT_ANNOTATION, DIGEST_ANNOTATION } from '../../objects/marks.ts';
import type { KubeObject } from '../../objects/types.ts';
import { stringAt } from '../../objects/data/values.ts';
import type { App } from '../app.ts';
import type { Found } from '../label-search.ts';
import type { Declared } from './declared.ts';

export interface Selection {
  readonly components: readonly string[];
  /** The objects of the other components. Asked for only if something would be pruned. */
  readonly declaredElsewhere: () => Promise<readonly KubeObject[]>;
}

export function isSelected({ metadata }: KubeObject, components: readonly string[]): boolean {
  return components.includes(metadata.annotations?.[COMPONENT_ANNOTATION] ?? '');
}

/** Splits the members that this run does not declare into those that it may prune and the others, by key. */
export async function setAside(
  undeclared: readonly Found[],
  selection: Selection | undefined,
  app: App,
  warn: (warning: Problem) => void,
): Promise<{ prunable: readonly Found[]; others: Map<string, Declared> }> {
  if (!selection) return { prunable: undeclared, others: new Map() };
  let prunable = undeclared.filter(({ object }) => isSelected(object, selection.components));
  if (prunable.length > 0) {
    // An object that has moved to another component must not be deleted in between.
    const elsewhere = await selection.declaredElsewhere().catch((error: unknown) => {
      warn({
        message: `nothing is pruned, since it may have moved to another component, and those do not render: ${messageOf(error)}`,
      });
      return undefined;
    });
    const keysOf = (declared: KubeObject): string[] =>
      ['', stringAt(declared, 'metadata.namespace') || app.namespace].map((namespace) =>
        keyFor(kindKeyOf(declared), namespace, stringAt(declared, 'metadata.name') ?? ''),
      );
    const moved = new Set(elsewhere?.filter((declared) => stringAt(declared, 'apiVersion')).flatMap(keysOf));
    prunable = prunable.filter(({ key }) => elsewhere && !moved.has(key));
  }
  const doomed = new Set(prunable);
  return {
    prunable,
    others: new Map(undeclared.filter((found) => !doomed.has(found)).map((found) => [found.key, asDeclared(found)])),
  };
}

/** Enough to be waited for and guarded. Its `object` is the live metadata. */
function asDeclared({ key, resource, object }: Found): Declared {
  const { annotations = {} } = object.metadata;
  const known = {
    key,
    resource,
    object,
    kind: kindKey(resource),
    ref: refOf(object),
    digest: annotations[DIGEST_ANNOTATION] ?? '',
  };
  return {
    ...known,
    component: annotations[COMPONENT_ANNOTATION],
    componentNeeds: undefined,
    origin: undefined,
    dependsOn: undefined,
    served: true,
    provider: undefined,
  };
}
