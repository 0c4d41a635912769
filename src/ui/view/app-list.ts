// The rows of all the apps that one user may see in one cluster. Only those that have changed are judged again.

import { limiter } from '../../base/async.ts';
import { byText, sortedUnique } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import {
  appNamed,
  fleetMembershipOf,
  listParents,
  openApplySetParent,
  parentNameOf,
  readDrift,
  RECORD_OF_LABEL,
  summariseApps,
} from '../../engine/index.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { APPS, SECRETS } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';
import { appOf, type AppObject } from '../../server/index.ts';
import type { AppListDocument, AppRow } from '../api/types.ts';
import type { ClusterView } from './cluster-view.ts';
import { isSettled, rowOf, type Deployed } from './rows.ts';

const ID_LABELS = [PART_OF_LABEL, RECORD_OF_LABEL, 'applyset.kubernetes.io/id'];
/** In multiples of `staleAfter`. Leases and rights change without notice. */
const JUDGEMENT_LASTS = 3;

interface Judged {
  readonly deployed: Deployed;
  readonly applySet: string | undefined;
  readonly resourceVersion: string | undefined;
  readonly until: number;
}

/** The ID of the ApplySet that an object is a member or a record of. */
export function applySetIdOf({ metadata: { labels } }: KubeObject): string | undefined {
  return ID_LABELS.map((label) => labels?.[label]).find(Boolean);
}

export class AppList {
  readonly #view: ClusterView;
  readonly #namespace: string | undefined;
  readonly #inTurn = limiter(1);
  /** By the namespace and the name of the parent Secret. */
  #judged = new Map<string, Judged>();
  /** IDs of ApplySets. Undefined stands for any object that is in none, such as a Pod. */
  #changed = new Set<string | undefined>();
  #hasAllChanged = false;

  constructor(view: ClusterView, namespace: string | undefined) {
    [this.#view, this.#namespace] = [view, namespace];
  }

  noteChange(objects: readonly KubeObject[]): void {
    if (objects.length === 0) this.#hasAllChanged = true;
    for (const object of objects) {
      this.#changed.add(applySetIdOf(object));
      // An app's sync has stopped if its App is suspended or gone.
      if (object.kind !== APPS.kind || !object.apiVersion.startsWith(`${APPS.group}/`)) continue;
      this.#changed.add(this.#judged.get(parentKeyOf(object as AppObject))?.applySet);
    }
  }

  read(): Promise<Pick<AppListDocument, 'apps' | 'namespaces'>> {
    return this.#inTurn(async () => {
      const [view, only] = [this.#view, this.#namespace];
      const { client } = view.cached;
      const [ofParents, ofApps] = only
        ? [[only], [only]]
        : await Promise.all([
            view.namespacesOf(SECRETS, (own) => listParents(own, undefined)),
            view.namespacesOf(APPS),
          ]);
      const lists = ofApps.map((namespace) => client.list(APPS, { namespace }).catch(tolerate(403, 404)));
      const [found] = await Promise.all([Promise.all(lists), this.#judge(client, ofParents)]);
      const where = [...ofParents, ...ofApps];
      return {
        apps: this.#rows(found.flatMap((list) => list?.items ?? []) as AppObject[], client.clock.now()),
        namespaces: where.includes(undefined) ? undefined : sortedUnique(where as string[]),
      };
    });
  }

  async #judge(client: Client, namespaces: readonly (string | undefined)[]): Promise<void> {
    const [changed, hasAllChanged, now] = [this.#changed, this.#hasAllChanged, client.clock.now()];
    [this.#changed, this.#hasAllChanged] = [new Set(), false];
    const isCurrent = (known: Judged, { metadata }: KubeObject): boolean =>
      !hasAllChanged &&
      now < known.until &&
      known.resourceVersion === metadata.resourceVersion &&
      !changed.has(known.applySet) &&
      (!changed.has(undefined) || isSettled(known.deployed));
    const judged = new Map<string, Judged>();
    const judgeIn = async (namespace: string | undefined): Promise<void> => {
      const stale: KubeObject[] = [];
      for (const parent of (await listParents(client, namespace).catch(tolerate(403))) ?? []) {
        const known = this.#judged.get(keyOf(parent));
        if (known && isCurrent(known, parent)) judged.set(keyOf(parent), known);
        else stale.push(parent);
      }
      const until = now + client.timings.staleAfter * JUDGEMENT_LASTS;
      for (const [index, deployed] of (await describeDeployed(client, stale, namespace)).entries()) {
        const parent = stale[index] as KubeObject;
        const { resourceVersion } = parent.metadata;
        judged.set(keyOf(parent), { deployed, applySet: applySetIdOf(parent), resourceVersion, until });
      }
    };
    try {
      await Promise.all(namespaces.map(judgeIn));
      this.#judged = judged;
    } catch (error) {
      this.#hasAllChanged = true;
      throw error;
    }
  }

  #rows(appObjects: readonly AppObject[], now: number): AppRow[] {
    const unclaimed = new Map(this.#judged);
    const rows = new Map<string, AppRow>();
    for (const appObject of appObjects) {
      const [{ app: name, namespace }, { metadata }] = [appOf(appObject), appObject];
      const key = appObject.spec.kubeConfig ? '' : parentKeyOf(appObject);
      const id = `${metadata.namespace}/${metadata.name}`;
      rows.set(id, rowOf({ id, name, namespace, appObject, deployed: this.#judged.get(key)?.deployed }, now));
      unclaimed.delete(key);
    }
    for (const [key, { deployed }] of unclaimed) {
      const { name, namespace } = deployed.summary;
      // An App of the same name may deploy somewhere else. The app then goes by the name of its parent Secret.
      const id = rows.has(`${namespace}/${name}`) ? key : `${namespace}/${name}`;
      rows.set(id, rowOf({ id, name, namespace, deployed }, now));
    }
    return [...rows.values()].sort(byText(({ id }) => id));
  }
}

function keyOf({ metadata }: KubeObject): string {
  return `${metadata.namespace}/${metadata.name}`;
}

function parentKeyOf(appObject: AppObject): string {
  const { app, namespace } = appOf(appObject);
  return `${namespace}/${parentNameOf(app)}`;
}

/** In the order of the parents. `namespace` is set if they are all in that one. */
export async function describeDeployed(
  client: Client,
  parents: readonly KubeObject[],
  namespace: string | undefined,
): Promise<Deployed[]> {
  if (parents.length === 0) return [];
  const [summaries, discovery] = await Promise.all([summariseApps(client, parents, namespace), discover(client)]);
  const described = summaries.map(async (summary, index): Promise<Deployed> => {
    const secret = parents[index] as KubeObject;
    const clusters = fleetMembershipOf(secret.metadata).map(({ name }) => name);
    // While a run writes, its members are ahead of the inventory.
    if (summary.lastRun === 'running') return { summary, clusters, drift: [] };
    try {
      const app = appNamed(summary.name, summary.namespace);
      const drift = await readDrift(client, discovery, app, await openApplySetParent(client, app, secret));
      return { summary, clusters, drift };
    } catch (error) {
      // The summary says what is wrong with a record that cannot be read.
      if (error instanceof TrueupError) return { summary, clusters, drift: [] };
      throw error;
    }
  });
  return Promise.all(described);
}
