import { TrueupError } from '../base/errors.ts';
import { kindKey, splitApiVersion } from '../objects/identity.ts';
import type { Client } from './client.ts';
import { discover, type Discovery } from './discovery.ts';
import type { Resource } from './resource.ts';

export interface KindRule {
  readonly apiVersion: string;
  /** The plural name. It is ignored if `kind` is given. */
  readonly resource: string;
  readonly kind?: string | undefined;
}

export type ResolveKind = (rule: KindRule) => Promise<Resource>;
type KindQuery = Pick<KindRule, 'apiVersion'> & Partial<KindRule>;

export interface KindResolver {
  readonly resolve: (kind: KindQuery) => Promise<Resource>;
  readonly refresh: () => void;
  /** The server's kinds, cached for a fraction of a second. */
  readonly discover: () => Promise<Discovery>;
}

export class NotServedError extends TrueupError {}

/** The shortest time between two discoveries, however many callers ask for a missing kind. */
const DISCOVERY_TTL = 200;

/** Maps kinds to resources, like client-go's RESTMapper. Discovery runs only for an unknown kind or after `refresh`. */
export function kindResolver(client: Client): KindResolver {
  let latest: { asked: number; discovery: Promise<Discovery> } | undefined;
  const cachedDiscovery = (): Promise<Discovery> => {
    if (!latest || client.clock.now() - latest.asked > DISCOVERY_TTL)
      latest = { asked: client.clock.now(), discovery: discover(client) };
    return latest.discovery;
  };
  return {
    discover: cachedDiscovery,
    refresh: () => (latest = undefined),
    resolve: async (rule) => {
      const known = await latest?.discovery.catch(() => undefined);
      const resource = (known && find(known, rule)) ?? find(await cachedDiscovery(), rule);
      if (resource) return resource;
      throw new NotServedError({
        code: 'KindNotServed',
        message: `the cluster does not serve ${rule.kind ?? rule.resource} in ${rule.apiVersion}`,
      });
    },
  };
}

function find(discovery: Discovery, { apiVersion, resource, kind }: KindQuery): Resource | undefined {
  const { group, version } = splitApiVersion(apiVersion);
  const preferred = discovery
    .kinds()
    .find((other) => other.group === group && (kind ? other.kind === kind : other.plural === resource));
  return preferred && discovery.versionsOf(kindKey(preferred)).find((other) => other.version === version);
}
