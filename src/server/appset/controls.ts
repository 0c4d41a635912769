// Allowing the prune that an AppSet holds back. The consent is an annotation, so it outlasts a restart.

import { TrueupError } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { bookkeepingManager } from '../../engine/index.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import { APP_SETS, keyOf } from '../api/types.ts';
import { ALLOW_PRUNE_ANNOTATION, type AppSetObject } from './types.ts';

const ACKNOWLEDGEMENT_TIMEOUT = 5000;

export async function readAppSet(client: Client, name: NamespacedName): Promise<AppSetObject> {
  const appSet = await client.get(APP_SETS, name);
  if (!appSet) throw new TrueupError({ code: 'NotFound', message: `the AppSet ${keyOf(name)} does not exist` });
  return appSet as AppSetObject;
}

/** Allows exactly the Apps that are held under this ID. Returns whether a server has acknowledged it. */
export async function allowAppSetPrune(client: Client, appSet: AppSetObject, id: string): Promise<boolean> {
  const annotations = { [ALLOW_PRUNE_ANNOTATION]: id };
  await bookkeepingManager(client).patch(APP_SETS, appSet, { metadata: { annotations } });
  const deadline = client.clock.now() + ACKNOWLEDGEMENT_TIMEOUT;
  const isAnswered = async (): Promise<boolean> =>
    (await readAppSet(client, appSet.metadata)).status?.heldPrune?.id !== id;
  return (await pollUntil(client, { interval: 100, deadline }, isAnswered)) ?? false;
}
