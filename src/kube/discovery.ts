import { groupBy } from '../base/collections.ts';
import { joinApiVersion, kindKey, splitApiVersion } from '../objects/identity.ts';
import { ApiError, tolerate } from './api-error.ts';
import type { Client } from './client.ts';
import { apiPath, type Resource } from './resource.ts';

const AGGREGATED = ['v2', 'v2beta1'].map(
  (version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`,
);

interface AggregatedGroup {
  metadata?: { name?: string };
  versions?: {
    version: string;
    freshness?: string;
    resources?: {
      resource: string;
      responseKind?: { kind: string };
      scope: string;
      verbs?: string[];
      subresources?: { subresource: string }[];
    }[];
  }[];
}

interface DiscoveryRoot {
  items?: AggregatedGroup[];
  /** Without aggregated discovery, `/api` has `versions` and `/apis` has `groups`. */
  versions?: string[];
  groups?: { versions: { groupVersion: string }[] }[];
}

/** The kinds that a server serves at one moment. Two requests fetch them all, so nothing is cached on disk. */
export class Discovery {
  /** The API versions that are registered but do not answer, such as `metrics.k8s.io/v1beta1`. */
  readonly unavailable: readonly string[];
  readonly #versionsByKind: Map<string, Resource[]>;

  constructor(resources: readonly Resource[], unavailable: readonly string[]) {
    // Two resources can share a kind, as OpenShift's processedtemplates and templates do. kubectl takes the last.
    const distinct = new Map(resources.map((resource) => [`${kindKey(resource)}/${resource.version}`, resource]));
    this.#versionsByKind = groupBy([...distinct.values()], kindKey);
    this.unavailable = unavailable;
  }

  /** The served versions of a kind, the preferred one first. */
  versionsOf(kind: string): readonly Resource[] {
    return this.#versionsByKind.get(kind) ?? [];
  }

  /** Every kind, in its preferred version. */
  kinds(): Resource[] {
    return [...this.#versionsByKind.values()].flatMap((versions) => versions.slice(0, 1));
  }

  deletableKinds(): Resource[] {
    return this.kinds().filter(({ verbs }) => verbs.includes('list') && verbs.includes('delete'));
  }

  isUnavailable(group: string): boolean {
    return this.unavailable.some((apiVersion) => splitApiVersion(apiVersion).group === group);
  }
}

/** By the answer for `/apis`. A process with many apps plans them all with one copy, for as long as that is current. */
const known = new WeakMap<DiscoveryRoot, { readonly core: DiscoveryRoot; readonly discovery: Discovery }>();

export async function discover(client: Client): Promise<Discovery> {
  const accept = [...AGGREGATED, 'application/json'].join(',');
  const read = async (path: string): Promise<DiscoveryRoot> =>
    (await client.rest.send<DiscoveryRoot>({ method: 'GET', path, accept, isCached: true })).body;
  const [core, groups] = await Promise.all([read('/api'), read('/apis')]);
  const earlier = known.get(groups);
  if (earlier?.core === core) return earlier.discovery;
  const found = await Promise.all(
    [core, groups].flatMap((body) => {
      if (body.items) return body.items.flatMap(fromAggregated).map((version) => Promise.resolve(version));
      const apiVersions =
        body.versions ?? body.groups?.flatMap((group) => group.versions.map(({ groupVersion }) => groupVersion));
      return (apiVersions ?? []).map(async (apiVersion) => ({
        apiVersion,
        resources: await discoverVersion(client, apiVersion),
      }));
    }),
  );
  const discovery = new Discovery(
    found.flatMap(({ resources }) => resources ?? []),
    found.flatMap(({ apiVersion, resources }) => (resources ? [] : [apiVersion])),
  );
  // Only aggregated answers say all that there is.
  if (core.items && groups.items) known.set(groups, { core, discovery });
  return discovery;
}

function fromAggregated({
  metadata,
  versions = [],
}: AggregatedGroup): { apiVersion: string; resources: Resource[] | undefined }[] {
  const group = metadata?.name ?? '';
  return versions.map(({ version, freshness, resources = [] }) => ({
    apiVersion: joinApiVersion({ group, version }),
    resources:
      freshness === 'Stale'
        ? undefined
        : resources.flatMap(({ resource: plural, responseKind, scope, verbs, subresources = [] }) => {
            const hasStatus = subresources.some(({ subresource }) => subresource === 'status');
            const kind = responseKind?.kind;
            return kind
              ? [{ group, version, kind, plural, namespaced: scope === 'Namespaced', verbs: verbs ?? [], hasStatus }]
              : [];
          }),
  }));
}

/** The kinds of one API version, or undefined if it is unavailable. */
async function discoverVersion(client: Client, apiVersion: string): Promise<Resource[] | undefined> {
  const groupVersion = splitApiVersion(apiVersion);
  const response = await client.rest
    .send<{ resources?: { name: string; kind: string; namespaced: boolean; verbs?: string[] }[] }>({
      method: 'GET',
      path: apiPath(groupVersion),
      isFinal: (error) => error instanceof ApiError && error.status !== 429,
    })
    .catch(tolerate(403, 404, 500, 502, 503, 504));
  const listed = response && (response.body.resources ?? []);
  return listed
    ?.filter(({ name }) => !name.includes('/'))
    .map(({ name: plural, kind, namespaced, verbs }) => {
      const hasStatus = listed.some(({ name }) => name === `${plural}/status`);
      return { ...groupVersion, kind, plural, namespaced, verbs: verbs ?? [], hasStatus };
    });
}
