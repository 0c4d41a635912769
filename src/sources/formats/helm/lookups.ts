// What a chart's `lookup` reads, and whether a later run would read the same.

import { hash } from 'node:crypto';
import { tolerate } from '../../../kube/api-error.ts';
import type { Client } from '../../../kube/client.ts';
import type { Lookup } from '../../../objects/chart-render.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { keyFor, kindKeyOf, splitApiVersion } from '../../../objects/identity.ts';
import { isOwnRecord } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import {
  HELM_NAMESPACE_ANNOTATION,
  HELM_RELEASE_ANNOTATION,
  isShared,
  PART_OF_LABEL,
} from '../../../objects/well-known.ts';

export type LookupRequest = Omit<Lookup, 'digest' | 'dataDigest'>;

/** trueup's own Secrets are left out: they hold other apps' Secrets, and change with every run. */
export async function lookUp(client: Client, request: LookupRequest): Promise<KubeObject[]> {
  const { apiVersion, kind, plural, namespace, name } = request;
  const resource = { ...splitApiVersion(apiVersion), kind, plural, namespaced: true, verbs: [], hasStatus: false };
  const found =
    name === undefined
      ? (await client.list(resource, { namespace }).catch(tolerate(404)))?.items
      : [await client.get(resource, { namespace, name })];
  return (found ?? []).filter((object): object is KubeObject => object !== undefined && !isOwnRecord(object));
}

/** An object as the chart is to see it, or nothing if it is not to. */
export type ChartView = (object: KubeObject) => KubeObject[];

/**
 * The app's members get Helm's marks. A chart may leave out an object that exists without them, as somebody else's, and
 * it would then be pruned. `hidden` are the keys of objects that the chart must not find.
 */
export function viewAsUnderHelm(app: string, release: string, namespace: string, hidden: readonly string[]): ChartView {
  return (object) => {
    const { metadata } = object;
    if (hidden.includes(keyIn(namespace, object, metadata))) return [];
    if (metadata.labels?.[PART_OF_LABEL] !== app || isShared(metadata)) return [object];
    const labels = { ...metadata.labels, 'app.kubernetes.io/managed-by': 'Helm' };
    const marks = { [HELM_RELEASE_ANNOTATION]: release, [HELM_NAMESPACE_ANNOTATION]: namespace };
    return [{ ...object, metadata: { ...metadata, labels, annotations: { ...metadata.annotations, ...marks } } }];
  };
}

/** The release's own objects are no input of it, or each install would call for an upgrade. */
export class OwnObjects {
  readonly keys: ReadonlySet<string>;
  readonly #namespace: string;

  constructor(namespace: string, keys: Iterable<string>) {
    this.#namespace = namespace;
    this.keys = new Set(keys);
  }

  static of(namespace: string, objects: readonly KubeObject[]): OwnObjects {
    const keys = objects.map((object) => keyIn(namespace, object, object.metadata));
    return new OwnObjects(namespace, [...keys, keyFor('Namespace', namespace, namespace)]);
  }

  has(type: Pick<KubeObject, 'apiVersion' | 'kind'>, name: Pick<LookupRequest, 'namespace' | 'name'>): boolean {
    return this.keys.has(keyIn(this.#namespace, type, name));
  }
}

/** Which kinds have no namespace is not known here, so every object gets one. */
export function keyIn(
  release: string,
  type: Pick<KubeObject, 'apiVersion' | 'kind'>,
  { namespace, name = '' }: Pick<LookupRequest, 'namespace' | 'name'>,
): string {
  return keyFor(kindKeyOf(type), namespace || release, name);
}

export function recordOf(request: LookupRequest, answer: readonly KubeObject[], own: OwnObjects): Lookup {
  const others = answer.filter((object) => !own.has(object, object.metadata));
  const digestOf = (values: unknown): string => hash('sha256', stringifyJson(values), 'base64url');
  const lasting = others.map((one) => ({
    ...one,
    metadata: { ...one.metadata, resourceVersion: '', managedFields: [] },
  }));
  const hasData = request.apiVersion === 'v1' && ['Secret', 'ConfigMap'].includes(request.kind);
  return {
    ...request,
    digest: digestOf(lasting),
    ...(hasData && { dataDigest: digestOf(others.map(({ data }) => data ?? {})) }),
  };
}

/** `data`: what a Secret or a ConfigMap holds has changed, which a chart may turn into a generated value. */
export async function changeInLookups(
  client: Client,
  lookups: readonly Lookup[],
  own: OwnObjects,
): Promise<'data' | 'other' | undefined> {
  const now = await Promise.all(lookups.map(async (one) => recordOf(one, await lookUp(client, one), own)));
  if (now.some(({ dataDigest }, index) => dataDigest !== lookups[index]?.dataDigest)) return 'data';
  return now.some(({ digest }, index) => digest !== lookups[index]?.digest) ? 'other' : undefined;
}
