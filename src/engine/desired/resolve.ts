// Resolves each prepared object against a cluster's discovery: its resource, its namespace and its digest. Pure.

import { describePlace, type Problem } from '../../base/errors.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import { digestOf } from '../../objects/digest.ts';
import { CachedDocument } from '../../objects/document-cache.ts';
import { isSameDeclaration } from '../../objects/duplicates.ts';
import { hasSyncOption } from '../../objects/foreign-marks.ts';
import { integerIn, SYNC_WAVE } from '../../objects/hooks.ts';
import { keyFor, kindKeyOf, refKey, refOf, splitApiVersion } from '../../objects/identity.ts';
import { placeOf } from '../../objects/origin.ts';
import type { KubeObject, ObjectRef } from '../../objects/types.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION, DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';
import type { App } from '../model/app.ts';
import {
  controlsOf,
  problemAt,
  updatePolicyOf,
  type DesiredObject,
  type PreparedObject,
} from '../model/desired-object.ts';
import type { ApplySetParent } from '../record/parent.ts';
import { resolveFromCache } from './document-cache.ts';
import { prepare } from './prepare.ts';
import {
  guessedResource,
  promisedResource,
  providerKeys,
  TEMPLATE_KINDS,
  templateOf,
  unknownKind,
} from './unserved-kinds.ts';

export interface ResolveContext {
  readonly app: App;
  readonly discovery: Discovery;
  readonly parent: ApplySetParent | undefined;
  readonly digestKey: Buffer;
  /** A custom kind that the cluster lacks may yet be installed, so its objects are kept, marked `absentKind`. */
  readonly toleratesMissingKinds: boolean;
  /** CRDs that the app brings, besides those among the objects. */
  readonly otherDefinitions?: readonly PreparedObject[];
}

export function resolveObjects(
  input: readonly (PreparedObject | CachedDocument)[],
  { app, discovery, parent, digestKey, toleratesMissingKinds, otherDefinitions = [] }: ResolveContext,
): { desired: Map<string, DesiredObject>; problems: Problem[] } {
  const desired = new Map<string, DesiredObject>();
  const problems: Problem[] = [];
  const withDuplicates = new Set<string | undefined>();
  const add = (item: DesiredObject): void => {
    const duplicate = desired.get(item.key);
    if (duplicate && isSameDeclaration(duplicate.object, item.object)) {
      // The copy that waits for fewer components is there in time for both.
      const needsOf = ({ componentNeeds }: DesiredObject): number => componentNeeds?.split(',').length ?? 0;
      if (needsOf(item) < needsOf(duplicate)) desired.set(item.key, item);
      withDuplicates.add(item.documentId).add(duplicate.documentId);
    } else if (duplicate) {
      const other = describePlace(placeOf(duplicate.origin));
      const message = `is declared twice${other ? `, here and at ${other}` : ''}, and the two differ`;
      problems.push(problemAt(item, [], 'DuplicateObject', message, 'remove one of them'));
    } else if (isReserved(item.ref, app)) {
      const message = "has a name that trueup uses for the app's own records";
      problems.push(problemAt(item, ['metadata', 'name'], 'InvalidObject', message));
    } else desired.set(item.key, item);
  };
  const read = (cached: CachedDocument): PreparedObject[] => {
    const prepared = prepare(cached.read());
    problems.push(...prepared.problems);
    return prepared.objects as PreparedObject[];
  };

  const items = input.flatMap((item): (PreparedObject | DesiredObject)[] => {
    if (!(item instanceof CachedDocument)) return [item];
    const readPlaced = (resources: readonly Resource[]): PreparedObject[] =>
      read(item).map((prepared, index) => place(prepared, resources[index], app));
    return resolveFromCache(item, parent, discovery, readPlaced) ?? read(item);
  });
  const ofKind = (kinds: RegExp): PreparedObject[] =>
    items.filter((item) => kinds.test('ref' in item ? item.ref.kind : item.object.kind));
  const [definitions, templates] = [
    [...ofKind(/^(CustomResourceDefinition|APIService)$/), ...otherDefinitions],
    ofKind(TEMPLATE_KINDS),
  ];
  for (const item of items) {
    if ('ref' in item) {
      add(item);
      continue;
    }
    const kind = kindKeyOf(item.object);
    const { version } = splitApiVersion(item.object.apiVersion);
    const served = discovery.versionsOf(kind).find((resource) => resource.version === version);
    const known = served ?? promisedResource(item.object, definitions, discovery);
    const { annotations = {} } = item.object.metadata;
    const template = known ? undefined : templateOf(item.object, templates);
    const mayAppear =
      toleratesMissingKinds ||
      expectsItsKind(item.object) ||
      (template ?? annotations[DEPENDS_ON_ANNOTATION] ?? annotations[COMPONENT_NEEDS_ANNOTATION]);
    const resource =
      known ?? (mayAppear ? guessedResource(item.object, definitions, discovery, parent?.inventory) : undefined);
    if (!resource?.verbs.includes('patch')) {
      problems.push(
        resource
          ? problemAt(item, ['kind'], 'InvalidObject', `a ${resource.kind} cannot be applied`)
          : unknownKind(item, definitions, discovery),
      );
      continue;
    }
    const { object, origin, documentId } = place(item, resource, app);
    const ref = refOf(object);
    add({
      object,
      origin,
      file: origin?.file,
      documentId,
      key: keyFor(kind, ref.namespace, ref.name),
      kind,
      ref,
      resource,
      digest: digestFor(object, digestKey),
      dependsOn: annotations[DEPENDS_ON_ANNOTATION],
      component: annotations[COMPONENT_ANNOTATION],
      componentNeeds: annotations[COMPONENT_NEEDS_ANNOTATION],
      wave: integerIn(annotations[SYNC_WAVE]),
      served: served !== undefined,
      provider: template && keyFor(kindKeyOf(template), '', template.metadata.name),
      ...(!known && { absentKind: unknownKind(item, definitions, discovery) }),
    });
  }
  if (definitions.length > 0)
    for (const item of desired.values()) item.provider ??= providerKeys(item.resource).find((key) => desired.has(key));
  if (withDuplicates.size > 0)
    for (const item of desired.values()) if (withDuplicates.has(item.documentId)) item.isUncacheable = true;
  return { desired, problems };
}

/** Argo CD's way of saying that something else of the app brings the object's kind. */
export function expectsItsKind({ metadata }: KubeObject): boolean {
  return hasSyncOption(metadata, 'SkipDryRunOnMissingResource=true');
}

/** With `trueup.dev/update: on-delete` only the `trueup.dev/` annotations are updated, so only they count. */
export function digestFor(object: KubeObject, digestKey: Buffer): string {
  return digestOf(updatePolicyOf(object) === 'on-delete' ? controlsOf(object) : object, digestKey);
}

/** An object whose resource was a guess, once the cluster serves its kind. Its scope may have been guessed wrong. */
export function withResource(item: DesiredObject, resource: Resource, app: App, digestKey: Buffer): DesiredObject {
  const { object } = place(item, resource, app);
  const [ref, digest] = [refOf(object), digestFor(object, digestKey)];
  return { ...item, object, ref, key: refKey(ref), digest, resource, served: true };
}

function place(item: PreparedObject, resource: Resource | undefined, app: App): PreparedObject {
  // The namespace goes last, so that the digest is the same whether or not it was written.
  const { namespace, ...metadata } = item.object.metadata;
  const placed = resource?.namespaced ? { ...metadata, namespace: namespace || app.namespace } : metadata;
  return { ...item, object: { ...item.object, metadata: placed } };
}

function isReserved({ kind, namespace, name }: ObjectRef, app: App): boolean {
  return (
    (kind === 'Secret' || kind === 'Lease') && namespace === app.namespace && `${name}.`.startsWith(`${app.parent}.`)
  );
}
