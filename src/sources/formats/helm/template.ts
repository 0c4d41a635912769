// Runs `helm template`: against a cluster, through a ChartServer, or else with only a list of capabilities.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inBackground } from '../../../base/async.ts';
import { sortedUnique } from '../../../base/collections.ts';
import { TrueupError, type Problem } from '../../../base/errors.ts';
import type { Capabilities } from '../../../kube/capabilities.ts';
import { CRDS, STANDARD_VERBS, type Resource } from '../../../kube/resource.ts';
import type { RenderRecord } from '../../../objects/chart-render.ts';
import { equal } from '../../../objects/data/values.ts';
import { joinApiVersion, pluralOf, splitApiVersion } from '../../../objects/identity.ts';
import { holdsSecrets, scrubbedProblem, scrubberFor } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { ChartCluster, SourceContext } from '../../context.ts';
import { programFor, runTool, withPrivateFolder } from '../programs.ts';
import { CRD_FILE, type Chart } from './chart.ts';
import { readReports, writeChartCopy, type ReleaseFacts } from './copy.ts';
import {
  apiVersionsOf,
  documentsOf,
  generatedFields,
  kindsDefinedBy,
  manifestWith,
  objectsOf,
  type ChartDocument,
} from './documents.ts';
import { withKeptValues, withStandIns } from './hidden-lookups.ts';
import { keyIn, OwnObjects, recordOf, viewAsUnderHelm, type LookupRequest } from './lookups.ts';
import { safeNotes } from './notes.ts';
import { ChartServer } from './server.ts';

type Output = ReturnType<typeof readReports>;

/** What Helm has rendered against a cluster. */
export interface HelmOutput extends Omit<RenderRecord, 'inputs' | 'kubeVersion' | 'apiVersions'> {
  readonly documents: readonly ChartDocument[];
}

/** This is untrue here, since the server has the chart's kinds. */
const CRD_WARNING = /(?<=: |\n)[^\n]*subcharts contains CRDs[^\n]*\n?/g;
const UNKNOWN_KIND = /no matches for kind "(\w+)" in version "([\w./-]+)"/g;

export function templateOffline(chart: Chart, context: SourceContext, capabilities?: Capabilities): Promise<Output> {
  const { version, apiVersions = [] } = capabilities ?? {};
  const args = [
    ...(version ? [`--kube-version=${version}`] : []),
    ...apiVersions.map((api) => `--api-versions=${api}`),
  ];
  return withPrivateFolder((folder) => {
    writeChartCopy(chart, join(folder, 'chart'), { revision: 1, isUpgrade: false });
    return template(chart, join(folder, 'chart'), args, context);
  });
}

/** `earlier` are the kinds that the run adds before it writes this chart. No lookup finds the keys in `hidden`. */
export async function templateInCluster(
  chart: Chart,
  context: SourceContext,
  { client, releases }: ChartCluster,
  facts: ReleaseFacts,
  earlier: readonly Resource[],
  hidden: readonly string[],
): Promise<HelmOutput> {
  const { namespace, helm, name } = context;
  const keyOf = (request: LookupRequest): string => keyIn(namespace, request, request);
  const view = viewAsUnderHelm(releases.app, helm?.release ?? name, namespace, hidden);
  const hidesSecrets = context.access?.hidesLookedUpSecrets ?? false;
  const asGiven = (object: KubeObject): KubeObject => (hidesSecrets ? withStandIns(object) : object);
  const server = new ChartServer(client, (object) => view(asGiven(object)));
  const warnings: Problem[] = [];
  const found = async (): Promise<KubeObject[]> =>
    (await Promise.all([...server.lookups.values()].map(({ answer }) => answer.catch(() => [])))).flat();
  // Hiding a real value that the chart was not given would tell it that a guess is right.
  const lookedUp = async (): Promise<KubeObject[]> => (await found()).map(asGiven);
  try {
    const quiet = { ...context, onWarning: (warning: Problem) => void warnings.push(warning) };
    const [output, again] = await withPrivateFolder((folder) =>
      renderTwice(chart, quiet, server, folder, facts, earlier),
    );
    const documents = documentsOf(output.manifest);
    const objects = objectsOf(documents);
    const scrub = scrubberFor([...objects, ...(await lookedUp())]);
    for (const warning of warnings) {
      const message = warning.message.replace(CRD_WARNING, '');
      if (!/^\S+:\s*$/.test(message)) context.onWarning?.(scrubbedProblem({ ...warning, message }, scrub));
    }

    const ownKinds = [...server.promised.filter((kind) => !earlier.includes(kind)), ...kindsDefinedBy(objects)];
    const own = OwnObjects.of(namespace, [...objects, ...ownKinds.map(crdOf)]);
    const asked = [...server.lookups.values()].filter(({ request }) => !own.has(request, request));
    const ownAnswers = [...server.lookups.values()].filter((lookup) => !asked.includes(lookup));
    const missing = ownAnswers.map(async ({ request, answer }) => ((await answer).length > 0 ? [] : keyOf(request)));
    return {
      ...facts,
      ...output,
      documents,
      ...(hidesSecrets && withoutStandIns(chart, documents, await found(), context)),
      notes: safeNotes(output.notes, objects, await lookedUp(), context),
      generated: again ? generatedFields(documents, documentsOf(again.manifest)) : {},
      lookups: await Promise.all(asked.map(async ({ request, answer }) => recordOf(request, await answer, own))),
      ownObjects: asked.some(({ request }) => request.name === undefined) ? [...own.keys] : [],
      ownMissing: (await Promise.all(missing)).flat(),
      ownApis: sortedUnique(apiVersionsOf(ownKinds)),
    };
  } catch (error) {
    if (server.failure || !(error instanceof TrueupError)) throw server.failure ?? error;
    const scrub = scrubberFor(await lookedUp());
    throw new TrueupError(error.problems.map((problem) => scrubbedProblem(problem, scrub)));
  } finally {
    server.close();
  }
}

function withoutStandIns(
  chart: Chart,
  documents: readonly ChartDocument[],
  found: readonly KubeObject[],
  { namespace, onWarning }: SourceContext,
): Pick<HelmOutput, 'manifest' | 'documents'> | undefined {
  if (!found.some(holdsSecrets)) return undefined;
  const message =
    'the chart was not given the secret values that it looks up, so what it computes from them, such as a checksum, may show as changed';
  onWarning?.({ code: 'LookupHidden', file: chart.path, message });
  const manifest = manifestWith(documents, withKeptValues(documents, found, namespace));
  return { manifest, documents: documentsOf(manifest) };
}

/** Only its name. */
function crdOf({ group, plural }: Resource): KubeObject {
  return { apiVersion: joinApiVersion(CRDS), kind: CRDS.kind, metadata: { name: `${plural}.${group}` } };
}

/** The second render only shows which values are generated, so it may fail, and a chart that has none needs none. */
async function renderTwice(
  chart: Chart,
  given: SourceContext,
  server: ChartServer,
  folder: string,
  facts: ReleaseFacts,
  earlier: readonly Resource[],
): Promise<[Output, Output | undefined]> {
  const context = { ...given, env: environmentFor(given, folder, await server.listen()) };
  const version = inBackground(
    runTool('helm', [programFor('helm', context), 'version', '--short'], chart.path, context),
  );
  const [first, second] = [join(folder, 'first'), chart.mayGenerate ? join(folder, 'second') : undefined];
  writeChartCopy(chart, first, facts);
  if (second) writeChartCopy(chart, second, facts, true);
  const ownKinds = new Map(
    chart.parts.map(({ place, files }) => {
      const texts = [...files].flatMap(([path, read]) => (CRD_FILE.test(path) ? String(read()) : []));
      return [place, kindsDefinedBy(objectsOf(texts.flatMap(documentsOf)))];
    }),
  );
  // As an upgrade, Helm does not ask whose the objects are. Helm 3 has its own list of APIs unless it validates.
  const args = ['--dry-run=server', '--is-upgrade', '--disable-openapi-validation'];
  if (/\bv3\./.test(await version)) args.push('--validate');

  let enabled = [...ownKinds].flatMap(([place, kinds]) => (kinds.length > 0 ? place : []));
  const unserved = new Map<string, Resource>();
  for (let attempt = 0; ; attempt++) {
    server.promised = [...earlier, ...enabled.flatMap((place) => ownKinds.get(place) ?? []), ...unserved.values()];
    const run = (copy: string, loud: SourceContext): Promise<Output> =>
      template(chart, copy, args, { ...loud, env: { ...context.env, KUBECACHEDIR: `${copy}-cache-${attempt}` } });
    const comparing = second ? run(second, { ...context, onWarning: undefined }).catch(() => undefined) : undefined;
    // Even after a failure, the folder must outlast both runs.
    const output = await run(first, context)
      .catch((error: unknown) => (guessKinds(error, unserved) ? undefined : Promise.reject(error)))
      .finally(() => comparing);
    const again = await comparing;
    const reported = output?.crdsOf.filter((place) => ownKinds.get(place)?.length) ?? enabled;
    // The CRDs of a subchart that turns out to be disabled must not show in the capabilities.
    if (output && (equal(reported, enabled) || !chart.mentions('APIVersions'))) return [output, again];
    enabled = reported;
  }
}

/** Helm refuses a kind that is not served. The engine knows better whether the run will add it, so Helm is told that it is. */
function guessKinds(error: unknown, guessed: Map<string, Resource>): boolean {
  const before = guessed.size;
  for (const [text, kind = '', apiVersion = ''] of error instanceof TrueupError
    ? error.message.matchAll(UNKNOWN_KIND)
    : []) {
    const names = { ...splitApiVersion(apiVersion), kind, plural: pluralOf(kind) };
    guessed.set(text, { ...names, namespaced: true, verbs: STANDARD_VERBS, hasStatus: false });
  }
  return guessed.size > before;
}

function environmentFor({ env }: SourceContext, folder: string, server: string): SourceContext['env'] {
  const kubeconfig = {
    clusters: [{ name: 'trueup', cluster: { server } }],
    contexts: [{ name: 'trueup', context: { cluster: 'trueup' } }],
    'current-context': 'trueup',
  };
  writeFileSync(join(folder, 'kubeconfig'), JSON.stringify(kubeconfig), { mode: 0o600 });
  const kept = Object.entries(env).filter(([name]) => !/^(HELM_KUBE|KUBERNETES_)/.test(name));
  // trueup's own client paces the requests.
  return {
    ...Object.fromEntries(kept),
    KUBECONFIG: join(folder, 'kubeconfig'),
    HELM_BURST_LIMIT: '10000',
    HELM_QPS: '10000',
  };
}

async function template(chart: Chart, copy: string, args: readonly string[], context: SourceContext): Promise<Output> {
  const { name, namespace, helm } = context;
  const { args: valueArgs, input } = chart.values;
  const command = [programFor('helm', context), 'template', `--namespace=${namespace}`, ...valueArgs, ...args];
  const output = await runTool('helm', [...command, '--', helm?.release ?? name, copy], chart.path, context, input);
  return readReports(chart, output);
}
