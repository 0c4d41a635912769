// Whose an object is.

import { TrueupError } from '../../base/errors.ts';
import { difference, fieldsOf, isOurEntry, namedField, ourEntry, toFieldsV1 } from '../../objects/fields.ts';
import { exclusionMarkOf } from '../../objects/foreign-marks.ts';
import { hookSpecOf } from '../../objects/hooks.ts';
import { controllerOf, kindKeyOf } from '../../objects/identity.ts';
import type { KubeObject, ManagedFieldsEntry, ObjectMeta } from '../../objects/types.ts';
import {
  APP_ANNOTATION,
  DIGEST_ANNOTATION,
  FIELD_MANAGER,
  HELM_RELEASE_ANNOTATION,
  HOOK_RUN_ANNOTATION,
  PART_OF_LABEL,
} from '../../objects/well-known.ts';
import { RECORD_OF_LABEL, type App } from '../model/app.ts';

/** On whose behalf a `ResourceManager` deletes: an ApplySet, a controller's parent, or a checkpoint. */
export interface Owner {
  /** Asked again when an object has changed since it was read, so that one which has left is not deleted. */
  owns(metadata: ObjectMeta): boolean;
  /** Whether the object only serves the owner, so that nothing is lost when it goes with its Namespace. */
  isBookkeeping?(object: KubeObject): boolean;
  /** A merge patch to `metadata` that makes the object nobody's. */
  releasePatch?(metadata: ObjectMeta): object;
  /** A mark, in words, that protects the object as `trueup.dev/protect` does. */
  readonly protectingMarkOf?: ((metadata: ObjectMeta) => string | undefined) | undefined;
  /** The Namespace that holds the owner's own record. */
  readonly namespace?: string;
}

export function applySetOwner(app: App): Owner {
  return {
    namespace: app.namespace,
    owns: (metadata) => isApplySetMember(metadata, app, metadata.uid),
    isBookkeeping: (object) => servesApp(object, app),
    releasePatch,
    protectingMarkOf: exclusionMarkOf,
  };
}

export function appAnnotationOf(app: App): string {
  return `${app.namespace}/${app.name}`;
}

/** The app's label and annotations are written with the object, so a crash cannot separate them. */
export function withOwnerMetadata(object: KubeObject, app: App, digest: string): KubeObject {
  const { metadata } = object;
  const labels = { ...metadata.labels, [PART_OF_LABEL]: app.id };
  const annotations = { ...metadata.annotations, [APP_ANNOTATION]: appAnnotationOf(app), [DIGEST_ANNOTATION]: digest };
  return { ...object, metadata: { ...metadata, labels, annotations } };
}

/** Controllers and people copy labels, so a label counts only with proof that we wrote the object. */
function wasWrittenByUs(metadata: ObjectMeta, recordedUid: string | undefined): boolean {
  if (ourEntry(metadata) || (recordedUid !== undefined && recordedUid === metadata.uid)) return true;
  // An object that repeats a key is created without an apply, and a run may be killed before it has our entry.
  const updates = metadata.managedFields?.filter(({ manager }) => manager === FIELD_MANAGER) ?? [];
  return fieldsOf(...updates).has(namedField('metadata', 'annotations', DIGEST_ANNOTATION));
}

/** Whether the app may prune an object. `recordedUid` is the UID that the inventory has for its name. */
export function isApplySetMember(metadata: ObjectMeta, app: App, recordedUid: string | undefined): boolean {
  return (
    metadata.labels?.[PART_OF_LABEL] === app.id && wasWrittenByUs(metadata, recordedUid) && !controllerOf(metadata)
  );
}

/** An earlier release of trueup applied hooks as members, and those objects still have the app's label. */
export function isPrunable(metadata: ObjectMeta, app: App, recordedUid: string | undefined): boolean {
  return isApplySetMember(metadata, app, recordedUid) && !hookSpecOf({ metadata });
}

/** Whether a declared object is the app's already, even if somebody has removed its label. */
export function isOurs(metadata: ObjectMeta, app: App, recordedUid: string | undefined): boolean {
  const label = metadata.labels?.[PART_OF_LABEL];
  const isMarked =
    label === undefined ? metadata.annotations?.[APP_ANNOTATION] === appAnnotationOf(app) : label === app.id;
  return isMarked && wasWrittenByUs(metadata, recordedUid);
}

/** The controller, app or Helm release that manages an object which is not ours, in words. */
export function otherOwnerOf(metadata: ObjectMeta, app: App): string | undefined {
  const { labels, annotations } = metadata;
  const controller = controllerOf(metadata);
  if (controller) return `its controller, ${controller.kind} ${controller.name}`;
  const [set, otherApp] = [labels?.[PART_OF_LABEL], annotations?.[APP_ANNOTATION]];
  if (otherApp && otherApp !== appAnnotationOf(app) && (set || ourEntry(metadata))) return `the app ${otherApp}`;
  if (set && set !== app.id) return `another app or ApplySet (${set})`;
  const release = annotations?.[HELM_RELEASE_ANNOTATION];
  return release && `the Helm release ${release}`;
}

/** The object exists, and the policy does not allow adopting it. */
export class AlreadyOwnedError extends TrueupError {}

/** What a hook of one of these kinds leaves behind holds nothing that could be lost. */
const HOLDS_NOTHING = /^(Job|Pod|ServiceAccount|Role|RoleBinding)$/;

function servesApp(object: KubeObject, app: App): boolean {
  const { id, parent, namespace } = app;
  const { name, labels, annotations } = object.metadata;
  const isOwnHook = annotations?.[HOOK_RUN_ANNOTATION] && annotations[APP_ANNOTATION] === appAnnotationOf(app);
  if (isOwnHook && HOLDS_NOTHING.test(object.kind)) return true;
  switch (kindKeyOf(object)) {
    case 'ServiceAccount':
      return name === 'default' && labels?.[PART_OF_LABEL] === id;
    case 'Endpoints':
      // Endpoints have no owner reference, but copy their Service's labels.
      return labels?.[PART_OF_LABEL] === id && annotations?.[DIGEST_ANNOTATION] === undefined;
    case 'Secret':
    case 'Lease.coordination.k8s.io':
      return object.metadata.namespace === namespace && (name === parent || labels?.[RECORD_OF_LABEL] === id);
    default:
      return false;
  }
}

const OWNER_FIELDS = new Set([
  namedField('metadata', 'labels', PART_OF_LABEL),
  namedField('metadata', 'annotations', APP_ANNOTATION),
  namedField('metadata', 'annotations', DIGEST_ANNOTATION),
]);

/**
 * Our fields go to the manager `kubectl`, as if it had applied them. Left with us they would conflict with the next
 * tool, and left with nobody they could never be removed; every tool knows how to take over from kubectl.
 */
function releasePatch({ managedFields = [] }: ObjectMeta): object {
  const isHandedOver = (entry: ManagedFieldsEntry): boolean =>
    isOurEntry(entry) || (entry.manager === 'kubectl' && entry.operation === 'Apply' && !entry.subresource);
  const ours = managedFields.filter(isHandedOver);
  const fields = difference(fieldsOf(...ours), OWNER_FIELDS);
  const entries = [
    ...managedFields.filter((entry) => !isHandedOver(entry)),
    ...(fields.length > 0 ? [{ ...ours[0], manager: 'kubectl', fieldsV1: toFieldsV1(fields) }] : []),
  ];
  return {
    labels: { [PART_OF_LABEL]: null },
    annotations: { [APP_ANNOTATION]: null, [DIGEST_ANNOTATION]: null },
    // An empty list would mean "no change".
    managedFields: entries.length > 0 ? entries : [{}],
  };
}
