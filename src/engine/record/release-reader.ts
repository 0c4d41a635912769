import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Predecessor, ReleaseReader, RenderRecord } from '../../objects/chart-render.ts';
import { parseJson } from '../../objects/data/json.ts';
import { joinApiVersion, parseRefKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { App } from '../model/app.ts';
import { readRevision } from './history.ts';
import { readApplySetParent, type ApplySetParent } from './parent.ts';
import { readAttachment, stateOfRender } from './releases.ts';

/** Reads nothing until a chart asks. `known` saves reading a parent that the caller is reading anyway. */
export function releaseReader(client: Client, app: App, known?: Promise<ApplySetParent | undefined>): ReleaseReader {
  // Whoever may not read the app's record can still render a chart, but not apply it.
  const readParent = (): Promise<ApplySetParent | undefined> =>
    (known ??= readApplySetParent(client, app).catch(tolerate(403)));
  let own: Promise<Predecessor[]> | undefined;
  return {
    app: app.id,
    stored: async (key) => {
      const { releases, history = [] } = (await readParent()) ?? {};
      const entry = releases?.renders[key];
      if (!entry) return undefined;
      // The same source must give the same objects again, or a sync would not know it for the one that failed.
      const undone = history.at(-1)?.undoes ? history.at(-2)?.renders?.[key] : undefined;
      const renders = [entry, ...(undone ? [undone] : [])].map(async (one) => {
        const record = (await readAttachment(client, app, one)) as RenderRecord | undefined;
        return record ? { id: one.id, record } : [];
      });
      const { revision, isInstalled } = entry;
      return { state: stateOfRender(entry) ?? '', revision, isInstalled, renders: (await Promise.all(renders)).flat() };
    },
    predecessors: async (release, namespace) => {
      const { readHelmReleases } = await import('./helm-release.ts');
      const [ours, helms = []] = await Promise.all([
        (own ??= readParent().then((parent) => lastApplied(client, app, parent))),
        readHelmReleases(client, namespace, release).catch(tolerate(403)),
      ]);
      const ofHelm = helms.map(({ revision, objects, hooks }) => ({ revision, objects: [...objects, ...hooks] }));
      return [...ours, ...ofHelm.map((one) => ({ tool: 'Helm' as const, ...one }))];
    },
  };
}

/** With no history, the inventory still has the names of the objects. */
async function lastApplied(client: Client, app: App, parent: ApplySetParent | undefined): Promise<Predecessor[]> {
  if (!parent) return [];
  const latest = parent.history.at(-1);
  const lines = (latest && (await readRevision(client, app, latest))) ?? new Map<string, string>();
  const names = [...(parent.inventory?.keys() ?? [])].map(parseRefKey).map(({ group, kind, namespace, name }) => ({
    apiVersion: joinApiVersion({ group, version: 'v1' }),
    kind,
    metadata: { namespace, name },
  }));
  const objects = lines.size > 0 ? [...lines.values()].map((json) => parseJson(json) as KubeObject) : names;
  return [{ tool: 'trueup', revision: latest?.number ?? 1, objects }];
}
