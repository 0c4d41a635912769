import { tolerate } from './api-error.ts';
import { Client } from './client.ts';
import { NAMESPACES } from './resource.ts';

/** Undefined if the Namespace does not exist, or reading it is forbidden. */
export async function namespaceUid(client: Client, name: string): Promise<string | undefined> {
  return (await client.get(NAMESPACES, { name }, { metadataOnly: true }).catch(tolerate(403)))?.metadata.uid;
}

/** Identifies a cluster by the UID of `kube-system`, which cannot be deleted. */
export function clusterUid(client: Client): Promise<string | undefined> {
  return namespaceUid(client, 'kube-system');
}
