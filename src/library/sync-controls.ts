// Orders for an app's sync, in each cluster that has the app. Each resolves to whether a sync has answered in all.

import type { ConnectedApp } from '../app/connect.ts';
import { whereInstalled } from '../app/each-target.ts';
import { failOn, TrueupError } from '../base/errors.ts';
import type { App } from '../engine/model/app.ts';
import type { Client } from '../kube/client.ts';
import { allowPrune, heldPruneOf, pause, resume } from '../sync/controls.ts';

export async function pauseSync(app: ConnectedApp, reason: string | undefined): Promise<boolean> {
  return (await order(app, (client, own) => pause(client, own, reason))).every(Boolean);
}

export async function resumeSync(app: ConnectedApp): Promise<boolean> {
  return (await order(app, async (client, own) => (await resume(client, own)) ?? true)).every(Boolean);
}

export async function allowHeldPrune(app: ConnectedApp, id: string): Promise<boolean> {
  const answers = await order(app, async (client, own) => {
    const held = await heldPruneOf(client, own);
    return held && held.id === id ? allowPrune(client, own, held) : undefined;
  });
  if (answers.length > 0) return answers.every(Boolean);
  throw new TrueupError({
    code: 'NotFound',
    message: `no prune of the app "${app.spec.name}" with that ID is held back`,
  });
}

async function order(
  connected: ConnectedApp,
  give: (client: Client, app: App) => Promise<boolean | undefined>,
): Promise<readonly boolean[]> {
  const { signal } = connected.env;
  const { results, problems } = await whereInstalled(connected, ({ cluster, app }) =>
    give(cluster.client.with({ signal }), app),
  );
  failOn(problems);
  return results.filter((answer) => answer !== undefined);
}
