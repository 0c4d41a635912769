import type { Client } from '../../kube/client.ts';
import { ResourceManager, type ResourceManagerOptions } from './manager.ts';

/**
 * For a controller's own writes, such as statuses and finalizers. They change nothing that a user declared, so they go on
 * under `trueup.dev/protect`. Otherwise a protected object could neither report an error nor finish being deleted.
 */
export function bookkeepingManager(
  client: Client,
  options?: Pick<ResourceManagerOptions, 'cache' | 'owner' | 'fieldManager'>,
): ResourceManager {
  return new ResourceManager(client, { policy: { allowDataLoss: false, protectable: [] }, ...options });
}
