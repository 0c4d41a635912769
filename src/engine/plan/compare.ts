import { failOn } from '../../base/errors.ts';
import { diffObjects } from '../../objects/diff.ts';
import { objectKey, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { prepare } from '../desired/prepare.ts';
import type { Change } from '../model/changes.ts';
import type { PreparedObject } from '../model/desired-object.ts';
import { describeDifferences } from '../resource/field-changes.ts';

export interface ComparedObjects {
  readonly objects: readonly KubeObject[];
  /** The app's own namespace. Objects in it match those in the other side's, whatever the two are called. */
  readonly namespace: string;
}

/** What would turn one rendering of an app into another. It needs no cluster. */
export function compare(from: ComparedObjects, to: ComparedObjects): Change[] {
  const [before, after] = [byKey(from), byKey(to)];
  return [...new Set([...after.keys(), ...before.keys()])].map((key): Change => {
    const [was, is] = [before.get(key), after.get(key)];
    const fields = was && is ? describeDifferences(diffObjects(was, is), was, is) : [];
    const action = !was ? 'create' : !is ? 'delete' : fields.length > 0 ? 'update' : 'unchanged';
    return { action, object: refOf((is ?? was) as KubeObject), fields, notes: [] };
  });
}

function byKey({ objects, namespace }: ComparedObjects): Map<string, KubeObject> {
  const prepared = prepare(objects);
  failOn(prepared.problems);
  return new Map(
    (prepared.objects as PreparedObject[]).map(({ object }) => {
      if (object.metadata.namespace === namespace) delete object.metadata.namespace;
      const isAppNamespace = object.kind === 'Namespace' && object.metadata.name === namespace;
      return [isAppNamespace ? 'its own namespace' : objectKey(object), object];
    }),
  );
}
