import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';

/** `unknown`: the user may not read it. */
export type NamespaceState = KubeObject | 'missing' | 'unknown';

/** For more namespaces than this, one list is cheaper than a read of each. */
const MOST_READS = 4;

export async function readNamespaces(client: Client, names: readonly string[]): Promise<Map<string, NamespaceState>> {
  const list =
    names.length > MOST_READS ? await client.list(NAMESPACES, { metadataOnly: true }).catch(tolerate(403)) : undefined;
  const listed = list && new Map(list.items.map((namespace) => [namespace.metadata.name, namespace]));
  const read = async (name: string): Promise<NamespaceState> => {
    const known = listed?.get(name);
    // Only the whole object says what holds up a termination.
    if (listed && !known?.metadata.deletionTimestamp) return known ?? 'missing';
    const reading = client.get(NAMESPACES, { name }).then((live) => live ?? 'missing');
    return (await reading.catch(tolerate(403))) ?? 'unknown';
  };
  return new Map(await Promise.all(names.map(async (name) => [name, await read(name)] as const)));
}

export function isTerminating(state: NamespaceState | undefined): state is KubeObject {
  return typeof state === 'object' && state.metadata.deletionTimestamp !== undefined;
}
