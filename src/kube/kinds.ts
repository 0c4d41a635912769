import { TrueupError } from '../base/errors.ts';
import type { Client } from './client.ts';
import { discover, type Discovery } from './discovery.ts';
import type { Resource } from './resource.ts';
import { kindKey, splitApiVersion } from '../objects/identity.ts';

export interface KindRule {
  readonly apiVersion: string;
  /** The plural. Where `kind` is given too, it is only a guess. */
  readonly resource: string;
  readonly kind?: string | undefined;
}

export type Resolve = (rule: KindRule) => Promise<Resource>;
type Wanted = Pick<KindRule, 'apiVersion'> & Partial<KindRule>;

export interface KindResolver {
  readonly resolve: (kind: Wanted) => Promise<Resource>;
  readonly refresh: () => void;
  /** As of a moment ago. */
  readonly discover: () => Promise<Discovery>;
}

export class NotServed extends TrueupError {}

/** However many callers ask for a kind that is missing, the server is asked no more often than this. */
const FRESH_FOR = 200;

/** Asks the server only when a kind is not known, or when told that what is known may be out of date. */
export function kindResolver(client: Client): KindResolver {
  let latest: { asked: number; discovery: Promise<Discovery> } | undefined;
  const ask = (): Promise<Discovery> => {
    if (!latest || client.clock.now() - latest.asked > FRESH_FOR)
      latest = { asked: client.clock.now(), discovery: discover(client) };
    return latest.discovery;
  };
  return {
    discover: ask,
    refresh: () => (latest = undefined),
    resolve: async (rule) => {
      const known = await latest?.discovery.catch(() => undefined);
      const resource = (known && find(known, rule)) ?? find(await ask(), rule);
      if (resource) return resource;
      throw new NotServed(`the cluster does not serve ${rule.kind ?? rule.resource} in ${rule.apiVersion}`);
    },
  };
}

function find(discovery: Discovery, { apiVersion, resource, kind }: Wanted): Resource | undefined {
  const { group, version } = splitApiVersion(apiVersion);
  const preferred = discovery
    .kinds()
    .find((other) => other.group === group && (kind ? other.kind === kind : other.plural === resource));
  return preferred && discovery.versionsOf(kindKey(preferred)).find((other) => other.version === version);
}
