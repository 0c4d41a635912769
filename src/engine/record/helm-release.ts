// Reads the Secrets in which Helm records a release, for a takeover.

import { gunzipSync } from 'node:zlib';
import { groupBy } from '../../base/collections.ts';
import { attempt, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { parseJson } from '../../objects/data/json.ts';
import { listAt, mapAt, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { refOf } from '../../objects/identity.ts';
import { flattenLists } from '../../objects/lists.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { splitDocuments } from '../../objects/yaml/documents.ts';

export interface HelmRelease {
  readonly name: string;
  /** The latest. */
  readonly revision: number;
  /** Such as `deployed`, `failed` or `pending-upgrade`. */
  readonly status: string;
  readonly chart: { readonly name: string; readonly version: string };
  /** What the user gave. */
  readonly values: JsonObject;
  /** What the last deployed revision declares, and then what each one since does. Any of these may exist. */
  readonly objects: readonly KubeObject[];
  readonly hooks: readonly KubeObject[];
  /** The Secrets of all its revisions, the latest last. */
  readonly secrets: readonly ObjectMeta[];
}

/** The releases in a namespace that have not been uninstalled, or the one with this name. */
export async function readHelmReleases(client: Client, namespace: string, name?: string): Promise<HelmRelease[]> {
  const { items } = await client.list(SECRETS, { namespace, labelSelector: 'owner=helm', metadataOnly: true });
  const records = items
    .map(({ metadata }) => metadata)
    .filter((one) => one.name.startsWith('sh.helm.release.v1.') && (name ?? one.labels?.name) === one.labels?.name)
    .sort((a, b) => revisionOf(a) - revisionOf(b));
  const releases = [...groupBy(records, ({ labels }) => labels?.name ?? '')].map(async ([release, secrets]) => {
    const latest = secrets.at(-1) as ObjectMeta;
    const status = latest.labels?.status ?? '';
    if (status === 'uninstalled') return [];
    const deployed = secrets.findLastIndex(({ labels }) => labels?.status === 'deployed');
    const stored = await Promise.all(secrets.slice(Math.max(deployed, 0)).map((one) => readRecord(client, one)));
    const chart = (key: string): string => stringAt(stored[0], `chart.metadata.${key}`) ?? '';
    return {
      name: release,
      revision: revisionOf(latest),
      status,
      chart: { name: chart('name'), version: chart('version') },
      values: mapAt(stored[0], 'config'),
      objects: stored.flatMap(objectsIn),
      hooks: listAt(stored[0], 'hooks').flatMap(objectsIn),
      secrets,
    };
  });
  return (await Promise.all(releases)).flat();
}

function revisionOf({ labels }: ObjectMeta): number {
  return Number(labels?.version) || 0;
}

async function readRecord(client: Client, metadata: ObjectMeta): Promise<unknown> {
  const encoded = bytesIn(await client.get(SECRETS, metadata), 'release');
  const record = attempt(() => parseJson(gunzipSync(Buffer.from(String(encoded), 'base64')).toString()));
  if (record) return record;
  const object = refOf({ apiVersion: 'v1', kind: 'Secret', metadata });
  throw new TrueupError({ code: 'DamagedData', object, message: 'is not a record that Helm could read' });
}

function objectsIn(record: unknown): KubeObject[] {
  return [...splitDocuments(stringAt(record, 'manifest') ?? '', '')]
    .flatMap((raw) => attempt(() => raw.parse({ repeatedKeys: 'last-wins' })) ?? [])
    .flatMap(({ value }) => flattenLists(value))
    .filter((value): value is KubeObject => ['apiVersion', 'kind', 'metadata.name'].every((at) => stringAt(value, at)));
}
