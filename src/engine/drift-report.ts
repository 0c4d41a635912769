// How an app's members have drifted, field by field, from reads alone.

import type { ObjectRef } from '../base/errors.ts';
import type { Client } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { asStored, diffObjects, type Difference } from '../objects/diff.ts';
import { pathOf } from '../objects/fields.ts';
import { overlaps } from '../objects/hidden-fields.ts';
import { hookSpecOf } from '../objects/hooks.ts';
import { kindKey, objectKey, refKey, splitApiVersion } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import type { App } from './model/app.ts';
import type { Change } from './model/changes.ts';
import { objectsOf } from './record/history.ts';
import type { ApplySetParent } from './record/parent.ts';
import { describeDifferences, isOwnerMetadataPath } from './resource/field-changes.ts';
import { Autoscalers, REPLICAS } from './resource/server-side/autoscalers.ts';

/**
 * @internal What would return these members to the latest revision. The server is not asked for a dry run, which a
 * reader may not make. So only declared fields are compared, and an app that keeps no history gets no fields.
 */
export async function driftChanges(
  client: Client,
  app: App,
  { history, inventory }: ApplySetParent,
  members: readonly { readonly object: ObjectRef; readonly drift?: string }[],
): Promise<Change[]> {
  if (members.length === 0) return [];
  const latest = history.at(-1);
  const [discovery, stored] = await Promise.all([discover(client), latest ? objectsOf(client, app, latest) : []]);
  const declared = new Map(stored.filter((object) => !hookSpecOf(object)).map((object) => [objectKey(object), object]));
  const autoscalers = new Autoscalers();

  const changes = members.map(async ({ object, drift }): Promise<Change> => {
    const [applied, versions] = [declared.get(refKey(object)), discovery.versionsOf(kindKey(object))];
    const resource = versions.find(({ version }) => applied && version === splitApiVersion(applied.apiVersion).version);
    const served = resource ?? versions[0];
    const live = served && (await client.get(served, object));
    const change = { action: live ? 'update' : 'create', object, fields: [], notes: drift ? [drift] : [] } as const;
    if (!live || !applied || !resource) return change;

    const ceded = inventory?.get(refKey(object))?.ceded ?? [];
    const leftToOthers = [...ceded, ...((await autoscalers.of(client, object)) ? [REPLICAS] : [])].map(pathOf);
    const differences = diffObjects(live, asStored(applied, live) as KubeObject).filter(
      (difference) => isDeclared(difference) && !leftToOthers.some((path) => overlaps(path, difference.path)),
    );
    return { ...change, fields: describeDifferences(differences, live, applied) };
  });
  return Promise.all(changes);
}

/** A field that only the live object has is a default, or somebody else's. An item of a list without names is neither. */
function isDeclared({ path, after }: Difference): boolean {
  if (path[0] === 'status' || isOwnerMetadataPath(path) || after === null) return false;
  return after !== undefined || (typeof path.at(-1) === 'number' && path[0] !== 'metadata');
}
