// Declarations for every kind that a cluster serves. Discovery says which those are, and OpenAPI v3 describes them.

import { byText, groupBy, listSome } from '../base/collections.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { pollUntil } from '../base/retry.ts';
import type { Client } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { readSchemas } from '../kube/openapi.ts';
import type { Resource } from '../kube/resource.ts';
import { listAt, own, type JsonObject } from '../objects/data/values.ts';
import { isBuiltInGroup, joinApiVersion, kindKey, splitApiVersion } from '../objects/identity.ts';
import { declarationFiles, fileOf, type Declarations } from './files.ts';
import { hasValidNames, type KindSchema } from './schemas.ts';

interface ApiDocument {
  readonly apiVersion: string;
  readonly kinds: readonly KindSchema[];
  readonly definitions: readonly [string, JsonObject][];
  /** The served kinds that it does not describe. */
  readonly missing: readonly string[];
}

/** The server describes a new CRD a moment after it serves it. */
const PUBLISHING_TIME = 2000;

export async function clusterDeclarations(client: Client): Promise<Declarations> {
  const discovery = await discover(client);
  const served = discovery.kinds().flatMap((kind) => discovery.versionsOf(kindKey(kind)));
  const documents = await Promise.all(
    [...groupBy(served.filter(hasValidNames), joinApiVersion)].map(([apiVersion, resources]) =>
      readPublished(client, apiVersion, resources),
    ),
  );
  const kinds = documents.flatMap((document) => document.kinds);
  if (!kinds.some(({ group }) => group === ''))
    throw new TrueupError({ code: 'NoOpenApi', message: 'the cluster does not describe its kinds at /openapi/v3' });

  // An aggregated API brings its own copies of Kubernetes' types, which may be older. The later entry wins.
  const rank = ({ apiVersion }: ApiDocument): string =>
    `${Number(isBuiltInGroup(splitApiVersion(apiVersion).group))} ${apiVersion}`;
  const definitions = new Map(documents.sort(byText(rank)).flatMap((document) => document.definitions));
  const gaps = [
    ...discovery.unavailable.map((apiVersion) => ({ apiVersion, cause: 'does not answer' })),
    ...documents.flatMap(({ apiVersion, missing }) =>
      missing.length > 0 ? { apiVersion, cause: `has no schema for ${listSome(missing)}` } : [],
    ),
  ];
  return {
    files: declarationFiles({ kinds, definitions }),
    kinds: new Set(kinds.map(kindKey)).size,
    incomplete: [
      ...discovery.unavailable,
      ...documents.filter((one) => one.kinds.length === 0).map((one) => one.apiVersion),
    ].map((apiVersion) => fileOf(splitApiVersion(apiVersion).group)),
    warnings: gaps.map(({ apiVersion, cause }): Problem => ({
      code: 'TypesIncomplete',
      message: `${apiVersion} ${cause}, so its types may be missing or out of date`,
    })),
  };
}

async function readPublished(client: Client, apiVersion: string, resources: Resource[]): Promise<ApiDocument> {
  const deadline = client.clock.now() + PUBLISHING_TIME;
  return pollUntil(client, { interval: 250 }, async () => {
    const document = await readDocument(client, apiVersion, resources);
    return (document.missing.length === 0 || client.clock.now() >= deadline) && document;
  });
}

async function readDocument(client: Client, apiVersion: string, resources: Resource[]): Promise<ApiDocument> {
  const { group, version } = splitApiVersion(apiVersion);
  const definitions = await readSchemas(client, { group, version });
  const byKind = new Map(
    definitions.flatMap((entry) =>
      listAt(entry[1], 'x-kubernetes-group-version-kind')
        .filter((named) => (own(named, 'group') ?? '') === group && own(named, 'version') === version)
        .map((named) => [own(named, 'kind'), entry] as const),
    ),
  );
  const kinds = resources.flatMap(({ kind }): KindSchema[] => {
    const [definition, schema] = byKind.get(kind) ?? [];
    // The server names a CRD's schema after its group, and any other after its Go package.
    const isCustom = definition === [...group.split('.').reverse(), version, kind].join('.');
    return definition && schema ? [{ group, version, kind, schema, definition, isCustom }] : [];
  });
  return { apiVersion, kinds, definitions, missing: resources.flatMap(({ kind }) => (byKind.has(kind) ? [] : kind)) };
}
