import { sortedUnique } from '../base/collections.ts';
import { joinApiVersion, kindKey } from '../objects/identity.ts';
import type { Client } from './client.ts';
import { discover } from './discovery.ts';

/** What a chart or a module may want to know before it renders. */
export interface Capabilities {
  /** Such as `v1.34.3`. */
  readonly version: string;
  /** Such as `apps/v1` and `apps/v1/Deployment`, as Helm spells them. */
  readonly apiVersions: readonly string[];
}

export async function capabilitiesOf(client: Client): Promise<Capabilities> {
  const [{ body }, discovery] = await Promise.all([
    client.rest.send<{ gitVersion: string }>({ method: 'GET', path: '/version' }),
    discover(client),
  ]);
  const resources = discovery.kinds().flatMap((resource) => discovery.versionsOf(kindKey(resource)));
  return {
    version: body.gitVersion,
    apiVersions: sortedUnique(
      resources.flatMap((resource) => [joinApiVersion(resource), `${joinApiVersion(resource)}/${resource.kind}`]),
    ),
  };
}
