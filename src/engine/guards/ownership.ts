import { TrueupError, type Problem } from '../../base/errors.ts';
import { ourEntry } from '../../objects/fields.ts';
import { controllerOf } from '../../objects/identity.ts';
import {
  APP_ANNOTATION,
  DIGEST_ANNOTATION,
  isSwitchedOn,
  KEEP_ANNOTATION,
  PART_OF_LABEL,
} from '../../objects/well-known.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import type { App } from '../model/app.ts';

function appMark(app: App): string {
  return `${app.namespace}/${app.name}`;
}

/** The marks are written with the object, so a crash cannot separate them. */
export function withOwnerMetadata(object: KubeObject, app: App, digest: string): KubeObject {
  const { metadata } = object;
  const labels = { ...metadata.labels, [PART_OF_LABEL]: app.id };
  const annotations = { ...metadata.annotations, [APP_ANNOTATION]: appMark(app), [DIGEST_ANNOTATION]: digest };
  return { ...object, metadata: { ...metadata, labels, annotations } };
}

/** Controllers and people copy labels, so a label counts only with proof that we wrote the object. */
function wasWrittenByUs(metadata: ObjectMeta, recordedUid: string | undefined): boolean {
  return ourEntry(metadata) !== undefined || (recordedUid !== undefined && recordedUid === metadata.uid);
}

/** Whether the app may prune an object. */
export function isApplySetMember(metadata: ObjectMeta, app: App, recordedUid: string | undefined): boolean {
  return (
    metadata.labels?.[PART_OF_LABEL] === app.id && wasWrittenByUs(metadata, recordedUid) && !controllerOf(metadata)
  );
}

/** Whether a declared object is the app's already, though somebody may have removed its label. */
export function isOurs(metadata: ObjectMeta, app: App, recordedUid: string | undefined): boolean {
  const label = metadata.labels?.[PART_OF_LABEL];
  const isMarked = label === undefined ? metadata.annotations?.[APP_ANNOTATION] === appMark(app) : label === app.id;
  return isMarked && wasWrittenByUs(metadata, recordedUid);
}

/** Who would fight us for an object that is not ours, if anyone. */
export function otherOwnerOf(metadata: ObjectMeta, app: App): string | undefined {
  const { labels, annotations } = metadata;
  const controller = controllerOf(metadata);
  if (controller) return `its controller, ${controller.kind} ${controller.name}`;
  const [set, mark] = [labels?.[PART_OF_LABEL], annotations?.[APP_ANNOTATION]];
  if (mark && mark !== appMark(app) && (set || ourEntry(metadata))) return `the app ${mark}`;
  if (set && set !== app.id) return `another app or ApplySet (${set})`;
  const release = annotations?.['meta.helm.sh/release-name'];
  return release && `the Helm release ${release}`;
}

export class AlreadyOwnedError extends TrueupError {}

export function refusalToAdopt(otherOwner: string): Problem {
  return { message: `already exists, and belongs to ${otherOwner}`, hint: 'pass --adopt to take it over' };
}

export function isMarkedKeep(metadata: ObjectMeta): boolean {
  return isSwitchedOn(metadata.annotations?.[KEEP_ANNOTATION]);
}
