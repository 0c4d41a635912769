import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import type { App } from '../model/app.ts';

/** Creates the app's namespace, which does not thereby become a member. */
export async function ensureNamespace(client: Client, { namespace: name }: Pick<App, 'namespace'>): Promise<void> {
  await new Writer(client)
    .create(NAMESPACES, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } })
    .catch(tolerate(409));
}
