// Gives each prepared object its place in a cluster: its resource, its namespace and its digest. Pure.

import { describePlace, type Problem } from '../../base/errors.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { STANDARD_VERBS, type Resource } from '../../kube/resource.ts';
import { digestOf } from '../../objects/digest.ts';
import {
  API_SERVICE,
  CRD,
  joinApiVersion,
  keyFor,
  kindKey,
  kindKeyOf,
  refKey,
  refOf,
  splitApiVersion,
} from '../../objects/identity.ts';
import { UPDATE_ANNOTATION } from '../../objects/marks.ts';
import { placeOf } from '../../objects/origin.ts';
import type { Path } from '../../objects/path.ts';
import type { KubeObject, ObjectRef } from '../../objects/types.ts';
import { at, listAt, own, stringAt } from '../../objects/values.ts';
import type { App } from '../app.ts';
import type { Prepared } from './prepare.ts';

export interface Declared extends Prepared {
  readonly key: string;
  readonly kind: string;
  readonly ref: ObjectRef;
  readonly resource: Resource;
  /** False while the CRD or APIService that the app brings for it has yet to take effect. */
  readonly served: boolean;
  /** The key of that CRD or APIService, if the app declares one. */
  readonly provider: string | undefined;
  readonly digest: string;
}

export function problemAt({ object, origin }: Prepared, path: Path, message: string, hint?: string): Problem {
  return { object: refOf(object), ...placeOf(origin, path), message, ...(hint && { hint }) };
}

export function updatePolicyOf(object: KubeObject): string | undefined {
  return object.metadata.annotations?.[UPDATE_ANNOTATION];
}

/** Of an object that is never updated, only our own annotations are kept in step. */
export function controlsOf(object: KubeObject): KubeObject {
  const { name, namespace, annotations = {} } = object.metadata;
  const ours = Object.entries(annotations).filter(([key]) => key.startsWith('trueup.dev/'));
  return {
    apiVersion: object.apiVersion,
    kind: object.kind,
    metadata: { name, namespace, annotations: Object.fromEntries(ours) },
  };
}

export function declare(
  prepared: readonly Prepared[],
  discovery: Discovery,
  app: App,
  digestKey: Buffer,
): { declared: Map<string, Declared>; problems: Problem[] } {
  const declared = new Map<string, Declared>();
  const problems: Problem[] = [];
  const providers = providersAmong(prepared);

  for (const item of prepared) {
    const { apiVersion } = item.object;
    const kind = kindKeyOf(item.object);
    const { version } = splitApiVersion(apiVersion);
    const provider = providers.get(kind) ?? providers.get(apiVersion);
    const served = discovery.versionsOf(kind).find((resource) => resource.version === version);
    const resource = served ?? (provider && promisedBy(provider, item.object, discovery));
    if (!resource?.verbs.includes('patch')) {
      problems.push(
        resource
          ? problemAt(item, ['kind'], `a ${resource.kind} cannot be applied`)
          : unknownKind(item, discovery, provider),
      );
      continue;
    }

    // The namespace goes last, so that the digest is the same whether or not it was written.
    const { namespace, ...metadata } = item.object.metadata;
    const object = {
      ...item.object,
      metadata: resource.namespaced ? { ...metadata, namespace: namespace || app.namespace } : metadata,
    };
    const ref = refOf(object);
    const key = keyFor(kind, ref.namespace, ref.name);
    const placed = { object, origin: item.origin };
    const twin = declared.get(key);
    if (twin) {
      const other = describePlace(placeOf(twin.origin));
      problems.push(
        problemAt(placed, [], `is declared twice${other ? `, here and at ${other}` : ''}`, 'remove one of them'),
      );
    } else if (isReserved(ref, app)) {
      problems.push(problemAt(placed, ['metadata', 'name'], "has a name that trueup uses for the app's own records"));
    } else {
      const digest = digestOf(updatePolicyOf(object) === 'on-delete' ? controlsOf(object) : object, digestKey);
      declared.set(key, {
        object,
        origin: item.origin,
        key,
        kind,
        ref,
        resource,
        digest,
        served: served !== undefined,
        provider: provider && refKey({ ...refOf(provider), namespace: '' }),
      });
    }
  }
  return { declared, problems };
}

function isReserved({ kind, namespace, name }: ObjectRef, app: App): boolean {
  return (
    (kind === 'Secret' || kind === 'Lease') && namespace === app.namespace && `${name}.`.startsWith(`${app.parent}.`)
  );
}

/** CRDs by the kind that they define, and APIServices by their API version. */
function providersAmong(prepared: readonly Prepared[]): Map<string, KubeObject> {
  const providers = new Map<string, KubeObject>();
  for (const { object } of prepared) {
    if (!object.apiVersion.startsWith('api')) continue;
    const text = (path: string): string => stringAt(object, path) ?? '';
    const group = text('spec.group');
    if (kindKeyOf(object) === CRD) providers.set(kindKey({ group, kind: text('spec.names.kind') }), object);
    if (kindKeyOf(object) === API_SERVICE && at(object, 'spec.service'))
      providers.set(joinApiVersion({ group, version: text('spec.version') }), object);
  }
  return providers;
}

export function servedVersionsOf(crd: KubeObject): string[] {
  return listAt(crd, 'spec.versions').flatMap((entry) =>
    own(entry, 'served') === true ? (stringAt(entry, 'name') ?? []) : [],
  );
}

/** The resource that will exist once `provider` has been applied. */
function promisedBy(provider: KubeObject, object: KubeObject, discovery: Discovery): Resource | undefined {
  const groupVersion = splitApiVersion(object.apiVersion);
  const promised = { ...groupVersion, kind: object.kind, verbs: STANDARD_VERBS, hasStatus: false };
  if (kindKeyOf(provider) === CRD) {
    if (!servedVersionsOf(provider).includes(groupVersion.version)) return undefined;
    return {
      ...promised,
      plural: stringAt(provider, 'spec.names.plural') ?? '',
      namespaced: at(provider, 'spec.scope') === 'Namespaced',
    };
  }
  const isAnswering = discovery.kinds().some((other) => joinApiVersion(other) === object.apiVersion);
  // An APIService does not list its kinds. The real resource is looked up again before the write.
  return isAnswering ? undefined : { ...promised, plural: '', namespaced: true };
}

function unknownKind(item: Prepared, discovery: Discovery, provider: KubeObject | undefined): Problem {
  const { apiVersion, kind } = item.object;
  if (discovery.unavailable.includes(apiVersion)) {
    return problemAt(
      item,
      ['apiVersion'],
      `the API ${apiVersion} is registered, but does not answer`,
      '`kubectl get apiservices` shows why',
    );
  }
  if (provider && kindKeyOf(provider) === CRD) {
    return problemAt(
      item,
      ['apiVersion'],
      `its CRD does not serve ${apiVersion}`,
      `use one of: ${servedVersionsOf(provider).join(', ')}`,
    );
  }
  const similar = discovery.kinds().filter((other) => other.kind.toLowerCase() === kind.toLowerCase());
  const hint =
    similar.length > 0
      ? `the cluster serves ${similar.map((other) => `${other.kind} in ${joinApiVersion(other)}`).join(' and ')}`
      : 'check the spelling, or add its CRD to the app';
  return problemAt(
    item,
    [similar[0]?.kind === kind ? 'apiVersion' : 'kind'],
    `the cluster has no kind ${kind} in ${apiVersion}`,
    hint,
  );
}
