import { API_VERSION } from '../base/formats.ts';
import { joinApiVersion, pluralOf, splitApiVersion, type GroupKind } from '../objects/identity.ts';

/** One served version of a kind. */
export interface Resource extends GroupKind {
  readonly version: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly verbs: readonly string[];
  readonly hasStatus: boolean;
}

export const STANDARD_VERBS = ['create', 'delete', 'get', 'list', 'patch', 'update', 'watch'];

function builtIn(group: string, kind: string, plural: string, namespaced = true): Resource {
  return { group, version: 'v1', kind, plural, namespaced, verbs: STANDARD_VERBS, hasStatus: false };
}

/** Describes one of trueup's own custom kinds, without discovery. */
export function customResource(apiVersion: string, kind: string, namespaced: boolean): Resource {
  return {
    ...splitApiVersion(apiVersion),
    kind,
    plural: pluralOf(kind),
    namespaced,
    verbs: STANDARD_VERBS,
    hasStatus: true,
  };
}

/** The kind that `trueup server` runs. */
export const APPS = customResource(API_VERSION, 'App', true);

// Every cluster serves these, so they can be used before discovery has answered.
export const SECRETS = builtIn('', 'Secret', 'secrets');
export const CONFIG_MAPS = builtIn('', 'ConfigMap', 'configmaps');
export const CRDS = builtIn('apiextensions.k8s.io', 'CustomResourceDefinition', 'customresourcedefinitions', false);
export const NAMESPACES = builtIn('', 'Namespace', 'namespaces', false);
export const PODS = builtIn('', 'Pod', 'pods');
export const SERVICES = builtIn('', 'Service', 'services');
export const CLAIMS = builtIn('', 'PersistentVolumeClaim', 'persistentvolumeclaims');
export const VOLUMES = builtIn('', 'PersistentVolume', 'persistentvolumes', false);
export const STORAGE_CLASSES = builtIn('storage.k8s.io', 'StorageClass', 'storageclasses', false);
export const NODES = builtIn('', 'Node', 'nodes', false);
export const EVENTS = builtIn('', 'Event', 'events');
export const REPLICA_SETS = builtIn('apps', 'ReplicaSet', 'replicasets');
export const AUTOSCALERS = builtIn('autoscaling', 'HorizontalPodAutoscaler', 'horizontalpodautoscalers');
export const LEASES = builtIn('coordination.k8s.io', 'Lease', 'leases');

export function apiPath(groupVersion: { group: string; version: string }): string {
  return `/${groupVersion.group ? 'apis' : 'api'}/${joinApiVersion(groupVersion)}`;
}

/** With no namespace, the path of a namespaced kind covers all namespaces. */
export function resourcePath(resource: Resource, namespace?: string, name?: string): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : '';
  return `${apiPath(resource)}${scope}/${segment(resource.plural)}${name === undefined ? '' : `/${segment(name)}`}`;
}

function segment(text: string): string {
  // An empty name would address the whole collection, and a delete would empty it.
  if (text === '' || text === '.' || text === '..') throw new Error(`"${text}" cannot be part of a request's path`);
  return encodeURIComponent(text);
}

/** A field selector's `field=value` term, with the value escaped. */
export function fieldIs(field: string, value: string): string {
  return `${field}=${value.replace(/[\\,=]/g, '\\$&')}`;
}

/** False if the versions cannot be compared, as an aggregated API's need not be. */
export function isOlderVersion(version: string | undefined, than: string | undefined): boolean {
  if (!version || !than || !/^\d+$/.test(version + than)) return false;
  return version.length === than.length ? version < than : version.length < than.length;
}
