// Finds what is left of the Helm releases that a run takes over: the objects that only they declare, and their records.

import { sortedUnique } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { SECRETS } from '../../kube/resource.ts';
import type { ChartRender } from '../../objects/chart-render.ts';
import { controllerOf, kindKeyOf, refKey, refTo } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { HELM_NAMESPACE_ANNOTATION, HELM_RELEASE_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import type { App } from '../model/app.ts';
import { candidateOf, type LiveObject } from '../model/live-object.ts';
import type { Removal, Step } from '../model/steps.ts';
import { readHelmReleases } from '../record/helm-release.ts';

export interface HelmTakeover {
  /** The key of the render that takes the release's place. */
  readonly key: string;
  readonly release: string;
  readonly leftovers: readonly LiveObject[];
  readonly records: readonly Removal[];
}

interface TakeoverRequest {
  readonly app: App;
  readonly discovery: Discovery;
  readonly isDeclared: (key: string) => boolean;
}

/** Undefined if there is no such release, or if it only has the chart's name and none of its objects. */
export async function findTakeover(
  client: Client,
  { app, discovery, isDeclared }: TakeoverRequest,
  { key, release: name, namespace }: ChartRender,
): Promise<HelmTakeover | undefined> {
  const [release] = (await readHelmReleases(client, namespace, name).catch(tolerate(403))) ?? [];
  const located = (release?.objects ?? []).flatMap((object) => {
    const [resource] = discovery.versionsOf(kindKeyOf(object));
    const where = resource?.namespaced ? object.metadata.namespace || namespace : undefined;
    const ref = resource && refTo(resource, { namespace: where, name: object.metadata.name });
    return resource && ref ? [[refKey(ref), { resource, ref }] as const] : [];
  });
  if (!release || !located.some(([one]) => isDeclared(one))) return undefined;

  const isHelms = ({ metadata }: KubeObject): boolean =>
    metadata.annotations?.[HELM_RELEASE_ANNOTATION] === name &&
    metadata.annotations[HELM_NAMESPACE_ANNOTATION] === namespace &&
    [undefined, app.id].includes(metadata.labels?.[PART_OF_LABEL]) &&
    !controllerOf(metadata);
  const leftovers = [...new Map(located)].map(async ([one, { resource, ref }]) => {
    const object = isDeclared(one) ? undefined : await client.get(resource, ref, { metadataOnly: true });
    return object && isHelms(object) ? { key: one, resource, object } : [];
  });
  const records = release.secrets.map((metadata): Removal => ({
    ...candidateOf(SECRETS, { metadata }),
    action: 'delete',
    reason: `it is Helm's record of the release ${name}`,
    isBookkeeping: true,
    isHelmRecord: true,
  }));
  return { key, release: name, leftovers: (await Promise.all(leftovers)).flat(), records };
}

/** For the Helm releases that lose objects to the app, and are not taken over whole. */
export function lingeringReleaseWarnings(steps: Iterable<Step>, takeovers: readonly HelmTakeover[]): Problem[] {
  const adopted = [...steps].flatMap(({ action, live }) =>
    action === 'adopt' ? (live?.metadata.annotations?.[HELM_RELEASE_ANNOTATION] ?? []) : [],
  );
  return sortedUnique(adopted)
    .filter((name) => !takeovers.some(({ release }) => release === name))
    .map((name) => ({
      code: 'HelmReleaseRemains',
      message: `if Helm still has the release ${name}, \`helm uninstall\` would delete the objects that are adopted`,
      hint: `apply the chart itself with that release name, or delete the Secrets labelled owner=helm,name=${name}`,
    }));
}
