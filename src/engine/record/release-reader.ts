import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import type { Predecessor, ReleaseReader, RenderRecord } from '../../objects/chart-render.ts';
import { joinApiVersion, kindKeyOf, parseRefKey } from '../../objects/identity.ts';
import type { App } from '../model/app.ts';
import type { StoredRevision } from './history.ts';
import { readApplySetParent, type ApplySetParent } from './parent.ts';
import { readAttachment, stateOfRender } from './release-index.ts';

/** Reads nothing until a chart asks. `known` saves reading a parent that the caller is reading anyway. */
export function releaseReader(client: Client, app: App, known?: Promise<ApplySetParent | undefined>): ReleaseReader {
  // Whoever may not read the app's record can still render a chart, but not apply it.
  const readParent = (): Promise<ApplySetParent | undefined> =>
    (known ??= readApplySetParent(client, app).catch(tolerate(403)));
  return {
    app: app.id,
    stored: async (key) => {
      const { releases, history = [] } = (await readParent()) ?? {};
      const entry = releases?.renders[key];
      if (!entry) return undefined;
      const isHeldBack = ({ digest }: StoredRevision): boolean => digest === history.at(-1)?.holdsAgainst;
      // The same source must give the same objects again, or a sync would not know it for the one that failed.
      const undone = (history.at(-1)?.undoes ? history.at(-2) : history.findLast(isHeldBack))?.renders?.[key];
      const renders = [entry, ...(undone ? [undone] : [])].map(async (one) => {
        const record = (await readAttachment(client, app, one)) as RenderRecord | undefined;
        return record ? { id: one.id, record } : [];
      });
      const { revision, isInstalled, isAdopting } = entry;
      const state = stateOfRender(entry) ?? '';
      return { state, revision, isInstalled, isAdopting, renders: (await Promise.all(renders)).flat() };
    },
    predecessors: async (release, namespace) => {
      const { readHelmReleases } = await import('./helm-release.ts');
      const [ours, helms = []] = await Promise.all([
        readParent().then(lastApplied),
        readHelmReleases(client, namespace, release).catch(tolerate(403)),
      ]);
      const ofHelm = helms.map(({ revision, objects, hooks, chart, values }): Predecessor => ({
        tool: 'Helm',
        revision,
        objects: [...objects, ...hooks],
        inputs: { version: chart.version, values },
      }));
      return [...ours, ...ofHelm];
    },
    live: async (objects, namespace) => {
      const discovery = await discover(client);
      const reads = objects.map(async (object) => {
        const { name, namespace: own } = object.metadata;
        const resource = discovery
          .versionsOf(kindKeyOf(object))
          .find((one) => joinApiVersion(one) === object.apiVersion);
        const where = resource?.namespaced ? own || namespace : undefined;
        return (
          (name && resource && (await client.get(resource, { namespace: where, name }).catch(tolerate(403)))) || []
        );
      });
      return (await Promise.all(reads)).flat();
    },
  };
}

/** The inventory has only the names of the objects. What a delete has kept is no release. */
function lastApplied(parent: ApplySetParent | undefined): Predecessor[] {
  const keys = [...(parent?.inventory ?? [])].flatMap(([key, { retired, shared }]) => (retired || shared ? [] : key));
  const objects = keys.map(parseRefKey).map(({ group, kind, namespace, name }) => ({
    apiVersion: joinApiVersion({ group, version: 'v1' }),
    kind,
    metadata: { namespace, name },
  }));
  return parent ? [{ tool: 'trueup', revision: parent.history.at(-1)?.number ?? 1, objects }] : [];
}
