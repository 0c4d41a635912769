// ControllerRevisions: during a rolling update, they record which state of the parent each child belongs to.

import { hash } from 'node:crypto';
import { groupBy } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { candidateOf, ConflictError } from '../../engine/index.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { goJson } from '../../objects/data/go-json.ts';
import { at, equal, isMap, listAt, mapAt, own, put, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { kindKey, parseRefKey, refKey } from '../../objects/identity.ts';
import { withOwner } from '../../objects/metadata.ts';
import type { LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { relativeName } from '../hooks/request.ts';
import { CONTROLLER_REVISIONS, METACONTROLLER_API } from '../metacontroller/api.ts';
import { adoptOrphans, orphansIn, ownedIn } from './claim.ts';
import type { ParentSync } from './context.ts';

export interface ParentRevision {
  /** The current parent, with the revision's values at the controller's `fieldPaths`. */
  readonly parent: KubeObject;
  /** The keys of the children that are on this revision. */
  readonly children: Set<string>;
  readonly object: KubeObject;
}

/** The first is that of the parent's current state, whether or not it has been stored yet. */
export type Revisions = readonly [ParentRevision, ...ParentRevision[]];

/** With a dash and a SHA-1, a name of 253 characters. */
const MAX_PREFIX_LENGTH = 212;

export async function claimRevisions(
  sync: ParentSync,
  informer: SharedInformer,
  selector: LabelSelector,
): Promise<Revisions> {
  const { parent, rule, context } = sync;
  const { fieldPaths, generateSelector } = context.definition;
  const { group, plural } = rule.resource;
  const matchLabels = {
    ...selector.matchLabels,
    'metacontroller.k8s.io/apiGroup': group,
    'metacontroller.k8s.io/resource': plural,
  };
  const orphans = orphansIn(informer, parent, { ...selector, matchLabels });
  const stored = [...ownedIn(informer, parent), ...(await adoptOrphans(sync, orphans))].map(({ object }) => object);

  const patch = overlay({}, parent, fieldPaths);
  const prefix = `${plural}.${group || 'core'}`.slice(0, MAX_PREFIX_LENGTH);
  const templateLabels = generateSelector ? {} : mapAt(parent, 'spec.template.metadata.labels');
  const latest = stored.find((object) => equal(object.parentPatch, patch)) ?? {
    apiVersion: METACONTROLLER_API,
    kind: CONTROLLER_REVISIONS.kind,
    metadata: {
      name: `${prefix}-${hash('sha1', `${parent.metadata.uid}${goJson(patch)}`, 'hex')}`,
      namespace: parent.metadata.namespace ?? context.revisionNamespace,
      labels: { ...(templateLabels as Record<string, string>), ...matchLabels },
    },
    parentPatch: patch,
  };
  const open = (object: KubeObject): ParentRevision => ({
    parent: object === latest ? parent : (overlay(parent, object.parentPatch, fieldPaths) as KubeObject),
    children: childrenIn(object, parent),
    object,
  });
  return [open(latest), ...stored.filter((object) => object !== latest).map(open)];
}

/** The latest is saved first, and wins a child that two revisions list, so a crash leaves no child without one. */
export async function saveRevisions({ parent, bookkeeper }: ParentSync, [latest, ...older]: Revisions): Promise<void> {
  const save = async (revision: ParentRevision): Promise<void> => {
    const { object, children } = revision;
    const stored = childrenIn(object, parent);
    const changed = { ...object, children: listOf(children, parent) };
    if (!object.metadata.uid)
      await bookkeeper.create(CONTROLLER_REVISIONS, withOwner(changed, parent)).catch((error: unknown) => {
        // The name is held by an object that this parent cannot claim, which another sync would not cure.
        throw error instanceof ConflictError ? new TrueupError(error.problems) : error;
      });
    else if (revision !== latest && children.size === 0)
      await bookkeeper.delete({ ...candidateOf(CONTROLLER_REVISIONS, object), isBookkeeping: true });
    else if (stored.size !== children.size || [...children].some((key) => !stored.has(key)))
      await bookkeeper.update(CONTROLLER_REVISIONS, object, changed);
  };
  await save(latest);
  await Promise.all(older.map(save));
}

/** A copy of `base` with the values that `source` has at these dotted paths. A path that `source` lacks is removed. */
export function overlay(base: JsonObject, source: unknown, paths: readonly string[]): JsonObject {
  const withValue = (map: JsonObject, [key = '', ...rest]: readonly string[], value: unknown): JsonObject => {
    const [copy, inner] = [{ ...map }, own(map, key)];
    if (rest.length === 0 && value === undefined) delete copy[key];
    else if (rest.length === 0) put(copy, key, value);
    else if (isMap(inner) || value !== undefined) put(copy, key, withValue(isMap(inner) ? inner : {}, rest, value));
    return copy;
  };
  return paths.reduce((result, path) => withValue(result, path.split('.'), at(source, path)), base);
}

function childrenIn(revision: KubeObject, parent: KubeObject): Set<string> {
  const keys = listAt(revision, 'children').flatMap((entry) =>
    listAt(entry, 'names').map((written) => {
      const [name = '', namespace = parent.metadata.namespace ?? ''] = String(written).split('/').reverse();
      return refKey({ group: stringAt(entry, 'apiGroup') ?? '', kind: stringAt(entry, 'kind') ?? '', namespace, name });
    }),
  );
  return new Set(keys);
}

function listOf(keys: ReadonlySet<string>, parent: KubeObject): object[] {
  return [...groupBy([...keys].map(parseRefKey), kindKey).values()].map((refs) => ({
    apiGroup: refs[0]?.group,
    kind: refs[0]?.kind,
    names: refs.map((ref) => relativeName(ref, parent)),
  }));
}
