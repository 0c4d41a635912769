// Parameters from a Secret or a ConfigMap of the cluster that the app goes to.

import { isUtf8 } from 'node:buffer';
import { attempt, TrueupError, type Problem } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import { ApiError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { CONFIG_MAPS, SECRETS } from '../../kube/resource.ts';
import { parsePath } from '../../objects/data/path.ts';
import { decodeText } from '../../objects/data/text.ts';
import { equal, isMap, mapAt, mapValues, own, type JsonObject } from '../../objects/data/values.ts';
import { joinPatches } from '../../objects/merging/merge-patch.ts';
import { isOwnRecord } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { ParamsCluster, SourceContext } from '../context.ts';
import type { Layer } from '../params.ts';
import type { ParamsSource } from './schema.ts';

type Report = (message: string, hint?: string) => Problem;

/** All of its values are hidden, a ConfigMap's too. */
export async function readParamsFrom(
  source: ParamsSource,
  cluster: ParamsCluster,
  { onParamsRead }: Pick<SourceContext, 'onParamsRead'>,
  problem: Report,
): Promise<Omit<Layer, 'name'>> {
  const { kind, name, namespace = cluster.namespace, key, param, optional } = source;
  const [resource, title] = [kind === 'Secret' ? SECRETS : CONFIG_MAPS, `${kind} ${namespace}/${name}`];
  const fail = (message: string, hint?: string): never => {
    throw new TrueupError(problem(`names ${title}, ${message}`, hint));
  };
  const read = (client: Client): Promise<KubeObject | undefined> => client.get(resource, { namespace, name });
  const object = await read(cluster.client).catch((error: unknown) =>
    error instanceof ApiError && error.status === 403
      ? fail(`which you are not allowed to read: ${error.message}`)
      : Promise.reject(error),
  );
  const contentOf = (one: KubeObject | undefined): unknown => one && [one.data ?? {}, one.binaryData ?? {}];
  const hasChanged = async (): Promise<boolean> =>
    !equal(contentOf(await read(cluster.client.with({ retryTimeout: 0 }))), contentOf(object));
  onParamsRead?.({ resource, namespace, name, hasChanged });

  if (object && isOwnRecord(object)) fail("which is one of trueup's own records");
  const data = object ? dataOf(object) : {};
  const bytes = key === undefined ? undefined : (own(data, key) as Buffer | undefined);
  if (!object || (key !== undefined && !bytes)) {
    if (optional) return { params: {}, decrypted: {} };
    if (!object) fail('which does not exist', 'create it first, or add `optional: true`');
    const meant = nearest(key ?? '', Object.keys(data));
    fail(`which has no key ${key}`, meant && `did you mean ${meant}?`);
  }
  const textOf = (value: Buffer, at = key): string =>
    isUtf8(value) ? value.toString() : fail(`whose key ${at} is not UTF-8 text`, 'store it in base64');
  const value = !bytes
    ? mapValues(data, textOf)
    : param
      ? textOf(bytes)
      : (valuesIn(bytes) ?? fail(`whose key ${key} is not a YAML map`, 'to read it as one value, set `param`'));
  const path = (param && parsePath(param)) || [];
  const params = path.reduceRight<unknown>((inner, step) => ({ [step as string]: inner }), value) as JsonObject;
  // Whoever keeps such an object fills it for more than one app.
  return { params, decrypted: params, placeOf: () => title, mayBeUnused: !param };
}

function dataOf(object: KubeObject): Record<string, Buffer> {
  const decoded = (field: string, encoding: BufferEncoding): Record<string, Buffer> =>
    mapValues(mapAt(object, field), (value) => Buffer.from(String(value), encoding));
  return { ...decoded('data', object.kind === 'Secret' ? 'base64' : 'utf8'), ...decoded('binaryData', 'base64') };
}

/** The parser's own message might quote a value. */
function valuesIn(bytes: Buffer): JsonObject | undefined {
  const documents = attempt(() => parseDocuments(decodeText(bytes, ''), '', { repeatedKeys: 'last-wins' }));
  const values = documents?.map(({ value }) => value ?? {});
  return values?.every(isMap) ? joinPatches(...values) : undefined;
}
