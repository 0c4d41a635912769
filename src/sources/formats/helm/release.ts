// Gives the render of a chart for one app in one cluster: the stored one while its inputs hold, and else a new one.

import { randomBytes } from 'node:crypto';
import { getOrSet, listSome, sortedUnique } from '../../../base/collections.ts';
import { describeRef } from '../../../base/errors.ts';
import type { Capabilities } from '../../../kube/capabilities.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { ChartRender, RenderRecord, StoredRelease } from '../../../objects/chart-render.ts';
import { mapValues } from '../../../objects/data/values.ts';
import { isContainer, kindKeyOf, refOf, splitApiVersion } from '../../../objects/identity.ts';
import { COMPONENT_ANNOTATION } from '../../../objects/well-known.ts';
import type { ChartCluster, SourceContext } from '../../context.ts';
import type { Chart } from './chart.ts';
import type { ReleaseFacts } from './copy.ts';
import { apiVersionsOf, documentsOf, isSameOutput, keepingGenerated, kindsDefinedBy, objectsOf } from './documents.ts';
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

  async following({ renders, revision, isInstalled }: StoredRelease): Promise<Render> {
    const same = renders.find(({ record }) => record.inputs === this.#given.inputs);
    const kept = same && (await this.#stillValid(same));
    if (kept) return kept;
    const next = this.#template({ revision: revision + 1, isUpgrade: isInstalled });
    // The stored render has been lost, but the history still has its values.
    return (renders.length === 0 && (await this.#succeeding(next))) || this.#recordOf(await next);
  }

  /** The stored render, unless the cluster has changed in a way that changes what the chart gives. */
  async #stillValid(stored: Render): Promise<Render | undefined> {
    const { cluster, context } = this.#given;
    const { lookups, ownObjects, revision, isUpgrade, manifest, generated: before } = stored.record;
    const change = await changeInLookups(cluster.client, lookups, new OwnObjects(context.namespace, ownObjects));
    const hasOtherCapabilities = this.#seesOtherCapabilities(stored.record);
    if (!change && !hasOtherCapabilities) return stored;
    const { documents, generated } = await this.#template({ revision, isUpgrade });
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
  async #succeeding(trial: Promise<HelmOutput>): Promise<Render | undefined> {
    const { cluster, context, release, chart } = this.#given;
    const { namespace, onWarning } = context;
    const [{ documents }, candidates] = await Promise.all([trial, cluster.releases.predecessors(release, namespace)]);
    const own = OwnObjects.of(namespace, objectsOf(documents));
    const predecessor = candidates.find(({ objects }) =>
      objects.some((object) => !isContainer(kindKeyOf(object)) && own.has(object, object.metadata)),
    );
    if (!predecessor) return undefined;
    const upgrade = await this.#template({ revision: predecessor.revision + 1, isUpgrade: true });
    const { kept, ...keeping } = keepingGenerated(upgrade.documents, upgrade.generated, predecessor.objects, namespace);
    if (kept.length === 0) return this.#recordOf(upgrade);
    const names = listSome(kept.map((object) => describeRef(refOf(object))));
    onWarning?.({
      code: 'GeneratedValuesKept',
      file: chart.path,
      message: `${names} keep what the chart generated under ${predecessor.tool}, even if other values are given now`,
      hint: 'the next change of the chart or its values generates them anew, unless the values set them',
    });
    return this.#recordOf({ ...upgrade, ...keeping });
  }

  #recordOf(rendered: Omit<HelmOutput, 'documents'> & Partial<HelmOutput>): Render {
    const { documents: _, ...output } = rendered;
    const { inputs, capabilities } = this.#given;
    const record = { ...output, inputs, kubeVersion: capabilities.version, apiVersions: capabilities.apiVersions };
    return { id: `render-${randomBytes(8).toString('hex')}`, record };
  }

  /** The clusters of a fleet share a render, if nothing could make it differ between them. */
  async #template(facts: ReleaseFacts): Promise<HelmOutput> {
    const { chart, context, cluster, inputs, capabilities, promised } = this.#given;
    const { templateInCluster } = await import('./template.ts');
    const render = async (): Promise<HelmOutput[]> => [
      await templateInCluster(chart, context, cluster.client, facts, promised),
    ];
    const shared = chart.mayGenerate || chart.mayLookUp ? undefined : context.reusable;
    return (
      await (shared ? getOrSet(shared, JSON.stringify([inputs, capabilities, facts]), render) : render())
    )[0] as HelmOutput;
  }
}
