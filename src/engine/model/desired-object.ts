import type { Problem } from '../../base/errors.ts';
import type { Resource } from '../../kube/resource.ts';
import type { Path } from '../../objects/data/path.ts';
import { refOf } from '../../objects/identity.ts';
import { placeOf, type Origin } from '../../objects/origin.ts';
import type { KubeObject, ObjectRef } from '../../objects/types.ts';
import { UPDATE_ANNOTATION } from '../../objects/well-known.ts';

/** A valid, normalised copy of one of the caller's objects. */
export interface PreparedObject {
  readonly object: KubeObject;
  readonly origin?: Origin | undefined;
  /** The ID of its document, if the document cache may remember that. */
  readonly documentId?: string | undefined;
}

/**
 * A prepared object, resolved against a cluster. Asking for `object` or `origin` may parse its document, so code that
 * looks at every object of an app should stay with the other fields.
 */
export interface DesiredObject extends PreparedObject {
  readonly key: string;
  readonly kind: string;
  readonly ref: ObjectRef;
  readonly resource: Resource;
  readonly digest: string;
  /** The file of its `origin`. */
  readonly file?: string | undefined;
  /** The value of `trueup.dev/depends-on`. */
  readonly dependsOn?: string | undefined;
  readonly component: string | undefined;
  /** The value of `trueup.dev/component-needs`. */
  readonly componentNeeds?: string | undefined;
  /** Argo CD's sync wave. */
  readonly wave?: number | undefined;
  /** Its document alone does not say what became of it, so the document cache must not remember that document. */
  isUncacheable?: true;
  /** False while the CRD or APIService that the app brings for it has yet to take effect. */
  readonly served: boolean;
  /** The cluster lacks its kind, and the app does not bring it, so `resource` is a guess. */
  readonly absentKind?: Problem;
  /** The key of that CRD or APIService if the app declares one, or of the object that an operator makes the CRD for. */
  provider?: string | undefined;
}

/** A problem that points at one field of the object, in its file. */
export function problemAt(
  { object, origin }: PreparedObject,
  path: Path,
  code: string,
  message: string,
  hint?: string,
): Problem {
  return { code, object: refOf(object), ...placeOf(origin, path), message, ...(hint && { hint }) };
}

export function updatePolicyOf(object: KubeObject): string | undefined {
  return object.metadata.annotations?.[UPDATE_ANNOTATION];
}

/** The object with nothing but its identity and its `trueup.dev/` annotations. */
export function controlsOf({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { name, namespace, annotations = {} } = metadata;
  const controls = Object.entries(annotations).filter(([key]) => key.startsWith('trueup.dev/'));
  return { apiVersion, kind, metadata: { name, namespace, annotations: Object.fromEntries(controls) } };
}
