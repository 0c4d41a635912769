// Rewrites a valid object, in place, into the form that server-side apply handles correctly.

import { toPlain } from './data/plain.ts';
import { at, drop, isMap, listAt, mapAt, own, put, stringAt, type JsonObject } from './data/values.ts';
import { dropAssignedFields, isExported } from './exported.ts';
import { CRD, isBuiltInGroup, kindKeyOf, splitApiVersion } from './identity.ts';
import { podTemplatePath } from './pods.ts';
import type { KubeObject } from './types.ts';
import type { FieldError } from './validate.ts';
import {
  APP_ANNOTATION,
  DIGEST_ANNOTATION,
  HOOK_RUN_ANNOTATION,
  LAST_APPLIED_ANNOTATION,
  PART_OF_LABEL,
} from './well-known.ts';

export const SERVER_METADATA = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
];
const GENERATED_ANNOTATIONS = [
  DIGEST_ANNOTATION,
  APP_ANNOTATION,
  HOOK_RUN_ANNOTATION,
  LAST_APPLIED_ANNOTATION,
  'deployment.kubernetes.io/revision',
  'deprecated.daemonset.template.generation',
];

/** Returns a warning for each change that may alter the object's meaning. */
export function normalise(object: KubeObject): FieldError[] {
  const kind = kindKeyOf(object);
  dropServerFields(object);
  if (kind === 'Secret') foldStringData(object);
  // The aggregation controller owns the rules of an aggregated role.
  if (kind === 'ClusterRole.rbac.authorization.k8s.io' && object.aggregationRule) delete object.rules;
  // The server copies a Job's labels from its template only if the Job has none, and trueup adds one.
  const labels = kind === 'Job.batch' && !object.metadata.labels && at(object, 'spec.template.metadata.labels');
  if (isMap(labels)) object.metadata = toPlain({ ...object.metadata, labels }, true) as KubeObject['metadata'];
  if (kind === CRD) {
    // The server rejects a placeholder caBundle in a CRD, though it accepts one in a webhook configuration.
    const config = mapAt(object, 'spec.conversion.webhook.clientConfig');
    if (isPlaceholderBundle(config.caBundle)) delete config.caBundle;
  }
  const template = podTemplatePath(kind);
  return template ? dropRepeatedVariables(object, template) : [];
}

export function isPlaceholderBundle(bundle: unknown): boolean {
  return typeof bundle === 'string' && !Buffer.from(bundle, 'base64').includes('-----BEGIN');
}

/** Makes the output of `kubectl get -o yaml` a declaration again. */
export function dropServerFields(object: KubeObject): void {
  const { metadata } = object;
  const exported = isExported(object);
  if (exported) dropAssignedFields(object);
  // In a custom resource, `status` may be ordinary data.
  if (exported || isBuiltInGroup(splitApiVersion(object.apiVersion).group)) drop(object, ['status']);
  drop(metadata, SERVER_METADATA);
  drop(metadata.annotations, GENERATED_ANNOTATIONS);
  drop(metadata.labels, [PART_OF_LABEL]);
  for (const key of ['labels', 'annotations'] as const) {
    if (key in metadata && Object.keys(metadata[key] ?? {}).length === 0) delete metadata[key];
  }
}

/** The server records no owner for keys that arrive through `stringData`, so it could never remove one. */
export function foldStringData(secret: KubeObject): void {
  const values = new Map<string, string>();
  for (const [key, value] of Object.entries(mapAt(secret, 'data')))
    values.set(key, String(value).replace(/[\r\n]/g, ''));
  for (const [key, value] of Object.entries(mapAt(secret, 'stringData')))
    values.set(key, Buffer.from(String(value)).toString('base64'));
  const data: JsonObject = {};
  for (const key of [...values.keys()].sort()) put(data, key, values.get(key));
  const type = secret.type;
  // Written in one order, so that both spellings of a Secret have one digest.
  drop(secret, ['data', 'stringData', 'type']);
  if (values.size > 0) secret.data = data;
  if (type !== undefined) secret.type = type;
}

/** A container takes the last value of a repeated variable, and server-side apply refuses the list. */
function dropRepeatedVariables(object: KubeObject, template: readonly string[]): FieldError[] {
  const warnings: FieldError[] = [];
  const spec = own(template.reduce<unknown>(own, object), 'spec');
  for (const list of ['initContainers', 'containers']) {
    for (const [position, container] of listAt(spec, list).entries()) {
      const variables = listAt(container, 'env');
      const names = variables.map((variable) => own(variable, 'name'));
      if (!isMap(container) || new Set(names).size === names.length) continue;
      const lastOf = new Map(names.map((name, index) => [name, index]));
      // For each name, the last variable that refers to it before its last value is set.
      const lastUse = new Map<unknown, number>();
      for (const [index, variable] of variables.entries())
        for (const [, name] of stringAt(variable, 'value')?.matchAll(/\$\(([^()]*)\)/g) ?? [])
          if (index <= (lastOf.get(name) ?? -1)) lastUse.set(name, index);
      container.env = variables.filter((_, index) => {
        const name = names[index];
        if (typeof name !== 'string' || lastOf.get(name) === index) return true;
        // If a later value is built from this one, dropping it changes the meaning, so both stay.
        if ((lastUse.get(name) ?? -1) >= index) return true;
        const path = [...template, 'spec', list, position, 'env', index];
        warnings.push({ path, message: `the variable ${name} is set more than once; the last value is used` });
        return false;
      });
    }
  }
  return warnings;
}
