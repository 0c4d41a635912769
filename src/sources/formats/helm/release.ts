// Gives the render of a chart for one app in one cluster: the stored one while its inputs hold, and else a new one.

import { randomBytes } from 'node:crypto';
import { getOrSet, sortedUnique } from '../../../base/collections.ts';
import type { Capabilities } from '../../../kube/capabilities.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { ChartRender, RenderRecord, StoredRelease } from '../../../objects/chart-render.ts';
import { mapValues } from '../../../objects/data/values.ts';
import { isContainer, kindKeyOf, splitApiVersion } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { COMPONENT_ANNOTATION } from '../../../objects/well-known.ts';
import type { ChartCluster, SourceContext } from '../../context.ts';
import type { Chart } from './chart.ts';
import type { ReleaseFacts } from './copy.ts';
import { apiVersionsOf, documentsOf, isSameOutput, kindsDefinedBy, objectsOf } from './documents.ts';
import { changeInLookups, OwnObjects } from './lookups.ts';
import type { HelmOutput } from './template.ts';

type Render = Pick<ChartRender, 'id' | 'record'>;

export async function renderRelease(chart: Chart, context: SourceContext, cluster: ChartCluster): Promise<ChartRender> {
  const { namespace, annotations, helm, name } = context;
  const release = helm?.release ?? name;
  const key = `${annotations?.[COMPONENT_ANNOTATION] ?? ''}/${release}/${chart.name}`;
  const reading = Promise.all([cluster.releases.stored(key), context.capabilities(), context.earlierObjects?.() ?? []]);
  const [[stored, served, earlier], inputs] = await Promise.all([
    reading,
    (async () => chart.digest(release, namespace))(),
  ]);
  const promised = kindsDefinedBy(earlier);
  const { version = '', apiVersions = [] } = served ?? {};
  const capabilities = { version, apiVersions: sortedUnique(apiVersions, apiVersionsOf(promised)) };
  const renderer = new ReleaseRenderer({ chart, context, cluster, release, inputs, capabilities, promised });
  return {
    ...(stored ? await renderer.following(stored) : await renderer.first()),
    app: cluster.releases.app,
    key,
    release,
    namespace,
    basis: stored?.state,
    get dependsOnBasis() {
      return chart.mayGenerate || chart.mayLookUp || chart.mentions(/\b(IsUpgrade|IsInstall|Revision)\b/);
    },
  };
}

interface ReleaseInputs {
  readonly chart: Chart;
  readonly context: SourceContext;
  readonly cluster: ChartCluster;
  readonly release: string;
  /** The digest of the chart and its values. */
  readonly inputs: string;
  readonly capabilities: Capabilities;
  readonly promised: readonly Resource[];
}

class ReleaseRenderer {
  readonly #given: ReleaseInputs;

  constructor(given: ReleaseInputs) {
    this.#given = given;
  }

  /** With no stored render, this is an install, unless Helm or an earlier release of trueup has applied the chart. */
  async first(): Promise<Render> {
    const install = this.#template({ revision: 1, isUpgrade: false });
    return (await this.#succeeding(install)) ?? this.#recordOf(await install);
  }

  async following({ renders, revision, isInstalled, isAdopting }: StoredRelease): Promise<Render> {
    const same = renders.find(({ record }) => record.inputs === this.#given.inputs);
    const kept = same && (await this.#stillValid(same));
    if (kept) return kept;
    const next = this.#template({ revision: revision + 1, isUpgrade: isInstalled });
    // Until a takeover has finished, or if the stored render has been lost, the cluster has the values that count.
    const succeeds = isAdopting || renders.length === 0;
    return (succeeds && (await this.#succeeding(next, isAdopting))) || this.#recordOf(await next);
  }

  /** The stored render, unless the cluster has changed in a way that changes what the chart gives. */
  async #stillValid(stored: Render): Promise<Render | undefined> {
    const { cluster, context } = this.#given;
    const { lookups, ownObjects, revision, isUpgrade, manifest, generated: before } = stored.record;
    const change = await changeInLookups(cluster.client, lookups, new OwnObjects(context.namespace, ownObjects));
    const hasOtherCapabilities = this.#seesOtherCapabilities(stored.record);
    if (!change && !hasOtherCapabilities) return stored;
    const { documents, generated } = await this.#template({ revision, isUpgrade }, stored.record.ownMissing);
    const either = mapValues({ ...before, ...generated }, (_, index) =>
      [before, generated].flatMap((one) => one[Number(index)] ?? []),
    );
    // A password that is looked up may be hidden in a generated value, such as its hash.
    if (!isSameOutput(documents, documentsOf(manifest), change === 'data' ? {} : either)) return undefined;
    // Capabilities change seldom enough to be stored again. A lookup, as of the Nodes, may differ at every run.
    return hasOtherCapabilities ? this.#recordOf(stored.record) : stored;
  }

  /** Any CRD that somebody installs changes the capabilities, so only the APIs that the chart could ask for count. */
  #seesOtherCapabilities({ kubeVersion, apiVersions, ownApis }: RenderRecord): boolean {
    const { chart, capabilities } = this.#given;
    if (kubeVersion !== capabilities.version && chart.mentions(/kubeVersion/i)) return true;
    const [before, now] = [new Set(apiVersions), new Set(capabilities.apiVersions)];
    const changed = [...before, ...now].filter((api) => before.has(api) !== now.has(api) && !ownApis.includes(api));
    if (changed.length === 0 || !chart.mentions('APIVersions')) return false;
    const groups = sortedUnique(changed.map((api) => splitApiVersion(api.replace(/\/[A-Z]\w*$/, '')).group));
    return chart.mentions(/\.APIVersions\b(?!\.Has)/) || groups.some((group) => chart.mentions(group));
  }

  /** The upgrade from whatever has applied these objects before, with the values that were generated then. */
  async #succeeding(trial: Promise<HelmOutput>, isAdopting = false): Promise<Render | undefined> {
    const { cluster, context, release, chart } = this.#given;
    const { namespace } = context;
    const [{ documents }, candidates] = await Promise.all([trial, cluster.releases.predecessors(release, namespace)]);
    const own = OwnObjects.of(namespace, objectsOf(documents));
    const isOwn = (object: KubeObject): boolean => !isContainer(kindKeyOf(object)) && own.has(object, object.metadata);
    const predecessor = candidates.find(({ tool, objects }) => (tool === 'Helm' || !isAdopting) && objects.some(isOwn));
    if (!predecessor && !chart.mayGenerate) return undefined;
    const { takeOver, takeOverUnrecorded } = await import('./takeover.ts');
    // Argo CD renders every time as an install, so this is no upgrade.
    if (!predecessor)
      return this.#recordOf({
        ...(await trial),
        ...(await takeOverUnrecorded(chart, await trial, cluster.releases, context)),
      });
    const upgrade = await this.#template({ revision: predecessor.revision + 1, isUpgrade: true });
    return this.#recordOf({ ...upgrade, ...(await takeOver(chart, upgrade, predecessor, cluster.releases, context)) });
  }

  #recordOf(rendered: Omit<HelmOutput, 'documents'> & Partial<HelmOutput>): Render {
    const { documents: _, ...output } = rendered;
    const { inputs, capabilities } = this.#given;
    const record = { ...output, inputs, kubeVersion: capabilities.version, apiVersions: capabilities.apiVersions };
    return { id: `render-${randomBytes(8).toString('hex')}`, record };
  }

  /** The clusters of a fleet share a render, if nothing could make it differ between them. */
  async #template(facts: ReleaseFacts, hidden: readonly string[] = []): Promise<HelmOutput> {
    const { chart, context, cluster, inputs, capabilities, promised } = this.#given;
    const { templateInCluster } = await import('./template.ts');
    const render = async (): Promise<HelmOutput[]> => [
      await templateInCluster(chart, context, cluster, facts, promised, hidden),
    ];
    const shared = chart.mayGenerate || chart.mayLookUp ? undefined : context.reusable;
    return (
      await (shared ? getOrSet(shared, JSON.stringify([inputs, capabilities, facts]), render) : render())
    )[0] as HelmOutput;
  }
}
