// ControllerRevisions: which state of its parent each child of a rolling update belongs to.

import { hash } from 'node:crypto';
import { groupBy } from '../../base/collections.ts';
import { withOwner, type OwnerScope } from '../../engine/resource/children/types.ts';
import { adopt, create, discard, store } from '../../engine/resource/edit.ts';
import type { Resource } from '../../kube/resource.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { goJson } from '../../objects/data/go-json.ts';
import { at, equal, isMap, listAt, mapAt, own, put, stringAt, type Fields } from '../../objects/data/values.ts';
import { kindKey, parseRefKey, refKey } from '../../objects/identity.ts';
import type { LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { relativeName } from '../hooks/request.ts';
import { CONTROLLER_REVISIONS, METACONTROLLER_API } from '../metacontroller/api.ts';
import { orphansIn, ownedIn } from './claim.ts';

export interface ParentRevision {
  readonly name: string;
  /** The parent as it was. */
  readonly parent: KubeObject;
  /** The keys of its children. */
  readonly children: Set<string>;
  readonly object: KubeObject;
}

export interface RevisionContext {
  readonly family: OwnerScope;
  readonly resource: Resource;
  readonly informer: SharedInformer;
  readonly selector: LabelSelector;
  readonly generateSelector: boolean;
  readonly fieldPaths: readonly string[];
  /** Where a cluster-scoped parent's revisions are made. */
  readonly namespace: string;
}

const LONGEST_PREFIX = 212;

/** The latest comes first, whether or not it has been stored. */
export async function claimRevisions(context: RevisionContext): Promise<[ParentRevision, ...ParentRevision[]]> {
  const { family, resource, informer, selector, fieldPaths } = context;
  const parent = family.owner;
  const marks = { 'metacontroller.k8s.io/apiGroup': resource.group, 'metacontroller.k8s.io/resource': resource.plural };
  const orphans = orphansIn(informer, parent, { ...selector, matchLabels: { ...selector.matchLabels, ...marks } });
  const stored = [...ownedIn(informer, parent), ...(await adopt(family, resource, orphans))].map(
    ({ object }) => object,
  );

  const patch = overlay({}, parent, fieldPaths);
  const latest = stored.find((object) => equal(object.parentPatch, patch)) ?? newRevision(context, patch, marks);
  const open = (object: KubeObject): ParentRevision => ({
    name: object.metadata.name,
    parent: object === latest ? parent : (overlay(parent, object.parentPatch, fieldPaths) as KubeObject),
    children: childrenIn(object, parent),
    object,
  });
  return [open(latest), ...stored.filter((object) => object !== latest).map(open)];
}

/** The latest goes first, and wins a tie, so a child is never left in none. */
export async function saveRevisions(family: OwnerScope, [latest, ...older]: readonly ParentRevision[]): Promise<void> {
  const save = async (revision: ParentRevision): Promise<void> => {
    const { object, children } = revision;
    const stored = childrenIn(object, family.owner);
    const next = { ...object, children: listOf(children, family.owner) };
    if (!object.metadata.uid) await create(family, CONTROLLER_REVISIONS, withOwner(next, family.owner));
    else if (revision !== latest && children.size === 0) await discard(family, CONTROLLER_REVISIONS, object);
    else if (stored.size !== children.size || [...children].some((key) => !stored.has(key)))
      await store(family, CONTROLLER_REVISIONS, next);
  };
  if (latest) await save(latest);
  await Promise.all(older.map(save));
}

function newRevision(
  { family, resource, selector, generateSelector, namespace }: RevisionContext,
  patch: Fields,
  marks: Record<string, string>,
): KubeObject {
  const parent = family.owner;
  const prefix = `${resource.plural}.${resource.group || 'core'}`.slice(0, LONGEST_PREFIX);
  const labels = {
    ...(!generateSelector && mapAt(parent, 'spec.template.metadata.labels')),
    ...selector.matchLabels,
    ...marks,
  } as Record<string, string>;
  const name = `${prefix}-${hash('sha1', `${parent.metadata.uid}${goJson(patch)}`, 'hex')}`;
  return {
    apiVersion: METACONTROLLER_API,
    kind: CONTROLLER_REVISIONS.kind,
    metadata: { name, namespace: parent.metadata.namespace ?? namespace, labels },
    parentPatch: patch,
  };
}

/** `base`, with these dotted paths as they are in `source`, which may be not at all. */
export function overlay(base: Fields, source: unknown, paths: readonly string[]): Fields {
  const withValue = (map: Fields, [key = '', ...rest]: readonly string[], value: unknown): Fields => {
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
