// A run over some of an app's components leaves the members of the others just as they are.

import { messageOf, type Problem } from '../../base/errors.ts';
import { stringAt } from '../../objects/data/values.ts';
import { keyFor, kindKey, kindKeyOf, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { COMPONENT_ANNOTATION, DIGEST_ANNOTATION } from '../../objects/well-known.ts';
import type { App } from '../model/app.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { LiveObject } from '../model/live-object.ts';

export interface ComponentSelection {
  readonly components: readonly string[];
  /** The objects of the other components. Asked for only if something would be pruned. */
  readonly declaredElsewhere: () => Promise<readonly KubeObject[]>;
}

export function isSelected({ metadata }: KubeObject, components: readonly string[]): boolean {
  return components.includes(metadata.annotations?.[COMPONENT_ANNOTATION] ?? '');
}

/** Splits the members that this run does not declare into those that it may prune and those of other components. */
export async function partitionBySelection(
  undeclared: readonly LiveObject[],
  selection: ComponentSelection | undefined,
  app: App,
  warn: (warning: Problem) => void,
): Promise<{ prunable: readonly LiveObject[]; unselected: Map<string, DesiredObject> }> {
  if (!selection) return { prunable: undeclared, unselected: new Map() };
  let prunable = undeclared.filter(({ object }) => isSelected(object, selection.components));
  if (prunable.length > 0) {
    // An object that has moved to another component must not be deleted before that component is applied.
    const elsewhere = await selection.declaredElsewhere().catch((error: unknown) => {
      warn({
        code: 'RenderFailed',
        message: `nothing is pruned, since it may have moved to another component, and those do not render: ${messageOf(error)}`,
      });
      return undefined;
    });
    const keysOf = (desired: KubeObject): string[] =>
      ['', stringAt(desired, 'metadata.namespace') || app.namespace].map((namespace) =>
        keyFor(kindKeyOf(desired), namespace, stringAt(desired, 'metadata.name') ?? ''),
      );
    const moved = new Set(elsewhere?.filter((desired) => stringAt(desired, 'apiVersion')).flatMap(keysOf));
    prunable = prunable.filter(({ key }) => elsewhere && !moved.has(key));
  }
  const toPrune = new Set(prunable);
  const unselected = undeclared.filter((found) => !toPrune.has(found));
  return { prunable, unselected: new Map(unselected.map((found) => [found.key, asDesired(found)])) };
}

/** Enough of an unselected member to wait for it and to guard it. Its `object` has only the live metadata. */
function asDesired({ key, resource, object }: LiveObject): DesiredObject {
  const { annotations = {} } = object.metadata;
  return {
    key,
    resource,
    object,
    kind: kindKey(resource),
    ref: refOf(object),
    digest: annotations[DIGEST_ANNOTATION] ?? '',
    component: annotations[COMPONENT_ANNOTATION],
    served: true,
  };
}
