import { TrueupError } from '../base/errors.ts';
import type { Client } from '../kube/client.ts';
import { discover, type Discovery } from '../kube/discovery.ts';
import type { Resource } from '../kube/resource.ts';
import { kindKey, splitApiVersion } from '../objects/identity.ts';
import type { KindRule } from './definition.ts';

export type Resolve = (rule: KindRule) => Promise<Resource>;

/** However many parents ask for a kind that is missing, the server is asked no more often than this. */
const FRESH_FOR = 200;

/** Asks the server only when a kind is not known, or when told that what is known may be out of date. */
export function kindResolver(client: Client): { resolve: Resolve; refresh: () => void } {
  let latest: { asked: number; discovery: Promise<Discovery> } | undefined;
  const ask = (): Promise<Discovery> => {
    if (!latest || client.clock.now() - latest.asked > FRESH_FOR)
      latest = { asked: client.clock.now(), discovery: discover(client) };
    return latest.discovery;
  };
  return {
    refresh: () => (latest = undefined),
    resolve: async (rule) => {
      const known = await latest?.discovery.catch(() => undefined);
      const resource = (known && find(known, rule)) ?? find(await ask(), rule);
      if (resource) return resource;
      throw new TrueupError(`the cluster does not serve ${rule.kind ?? rule.resource} in ${rule.apiVersion}`);
    },
  };
}

function find(discovery: Discovery, { apiVersion, resource, kind }: KindRule): Resource | undefined {
  const { group, version } = splitApiVersion(apiVersion);
  const preferred = discovery
    .kinds()
    .find((other) => other.group === group && (kind ? other.kind === kind : other.plural === resource));
  return preferred && discovery.versionsOf(kindKey(preferred)).find((other) => other.version === version);
}
