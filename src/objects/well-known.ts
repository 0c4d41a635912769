// The names that trueup writes on objects, and the annotations that users write for it.

export const FIELD_MANAGER = 'trueup';
/** Of a controller that has admission hooks, which must tell its writes from an apply by the same user. */
export const CONTROLLER_FIELD_MANAGER = 'trueup-controller';

export const PART_OF_LABEL = 'applyset.kubernetes.io/part-of';
export const DIGEST_ANNOTATION = 'trueup.dev/digest';
/** `namespace/name` of the app. The label holds only a hash, which no message could name. */
export const APP_ANNOTATION = 'trueup.dev/app';

export const KEEP_ANNOTATION = 'trueup.dev/keep';
export const PROTECT_ANNOTATION = 'trueup.dev/protect';
export const UPDATE_ANNOTATION = 'trueup.dev/update';
export const IGNORE_ANNOTATION = 'trueup.dev/ignore';
export const IGNORE_MANAGERS_ANNOTATION = 'trueup.dev/ignore-managers';
/** The paths of the fields that are shown no more than a Secret's data. */
export const HIDDEN_ANNOTATION = 'trueup.dev/hidden';
export const DEPENDS_ON_ANNOTATION = 'trueup.dev/depends-on';
export const RESTART_ANNOTATION = 'trueup.dev/restart-on-config-change';
export const SHARED_ANNOTATION = 'trueup.dev/shared';

export const HOOK_ANNOTATION = 'trueup.dev/hook';
export const HOOK_WEIGHT_ANNOTATION = 'trueup.dev/hook-weight';
export const HOOK_DELETE_ANNOTATION = 'trueup.dev/hook-delete-policy';
/** On a hook's object: which change of the app it was created for. */
export const HOOK_RUN_ANNOTATION = 'trueup.dev/hook-run';

/** On a controller's parent resource: no hook is called while the annotation is set. */
export const PAUSED_ANNOTATION = 'trueup.dev/paused';
/** The controller repeats the pause's value here, once its last sync has ended. */
export const PAUSE_ACKNOWLEDGED_ANNOTATION = 'trueup.dev/pause-acknowledged';
/** On a CRD whose controller honours the two pause annotations. */
export const PAUSABLE_ANNOTATION = 'trueup.dev/pausable';

// A project's structure is written on its objects, so that rollback and delete need nothing but the cluster.
export const COMPONENT_ANNOTATION = 'trueup.dev/component';
/** The components that this object's component depends on, separated by commas. */
export const COMPONENT_NEEDS_ANNOTATION = 'trueup.dev/component-needs';
export const CONFIG_DIGEST_ANNOTATION = 'trueup.dev/config-digest';

export const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

/** A live object's `keep` or `protect` was never validated, so any value but "false" turns it on. */
export function isSwitchedOn(value: string | undefined): boolean {
  return value !== undefined && value !== 'false';
}

/** Whether several apps may declare the object, and none deletes it. */
export function isShared({ annotations }: { annotations?: Record<string, string> | undefined }): boolean {
  return annotations?.[SHARED_ANNOTATION] === 'true';
}

/** On a claim: the node that the scheduler has chosen for its first Pod. */
export const SELECTED_NODE_ANNOTATION = 'volume.kubernetes.io/selected-node';

/** On a hub's source and its FederatedObject, until the copies are gone. */
export const PROPAGATION_FINALIZER = 'trueup.dev/propagation';

/** Helm's marks on the objects of a release. */
export const HELM_RELEASE_ANNOTATION = 'meta.helm.sh/release-name';
export const HELM_NAMESPACE_ANNOTATION = 'meta.helm.sh/release-namespace';
