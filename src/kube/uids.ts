import { tolerate } from './api-error.ts';
import { Client } from './client.ts';
import { NAMESPACES } from './resource.ts';

/** Undefined if it does not exist, or we may not read it. */
export async function namespaceUid(client: Client, name: string): Promise<string | undefined> {
  return (await client.get(NAMESPACES, { name }, { metadataOnly: true }).catch(tolerate(403)))?.metadata.uid;
}

/** A cluster has no ID of its own, but this Namespace is as old as it is. */
export function clusterUid(client: Client): Promise<string | undefined> {
  return namespaceUid(client, 'kube-system');
}
