import { failOn } from '../../base/errors.ts';
import { isClusterScoped } from '../../objects/cluster-scoped.ts';
import { at, copyOf, stringAt } from '../../objects/data/values.ts';
import { CRD, kindKey, kindKeyOf } from '../../objects/identity.ts';
import { dropServerFields } from '../../objects/normalise.ts';
import type { KubeObject } from '../../objects/types.ts';
import { prepare } from './prepare.ts';

/**
 * The objects as written, validated, and without the fields that a server sets. With no cluster to ask, `namespace`
 * goes to every object that has none and is not known to be cluster-scoped.
 */
export function render(objects: readonly KubeObject[], namespace?: string): KubeObject[] {
  const { problems } = prepare(objects);
  failOn(problems);
  const scopes = new Map(
    objects
      .filter((object) => kindKeyOf(object) === CRD)
      .map((crd) => [
        kindKey({ group: stringAt(crd, 'spec.group') ?? '', kind: stringAt(crd, 'spec.names.kind') ?? '' }),
        at(crd, 'spec.scope'),
      ]),
  );
  return objects.map((written) => {
    const object = copyOf(written);
    const kind = kindKeyOf(object);
    const isNamespaced = scopes.has(kind) ? scopes.get(kind) === 'Namespaced' : !isClusterScoped(kind);
    dropServerFields(object);
    if (namespace && isNamespaced) object.metadata.namespace ||= namespace;
    return object;
  });
}
