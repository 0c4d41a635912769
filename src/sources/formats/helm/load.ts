// Loads a chart: its render, which may be a stored one, and the CRDs in its `crds/`.

import { join } from 'node:path';
import { inBackground } from '../../../base/async.ts';
import { failOn, type Problem } from '../../../base/errors.ts';
import type { ChartRender, RenderRecord } from '../../../objects/chart-render.ts';
import { decodeText } from '../../../objects/data/text.ts';
import { mapAt } from '../../../objects/data/values.ts';
import { ARGO_HOOK, HELM_HOOK, HOOK_TOOL_ANNOTATION, hookSpecOf, isCreatedByApply } from '../../../objects/hooks.ts';
import { refOf } from '../../../objects/identity.ts';
import { originOf, placeOf } from '../../../objects/origin.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { HOOK_ANNOTATION, SHARED_ANNOTATION, UPDATE_ANNOTATION } from '../../../objects/well-known.ts';
import { fetchDependencies } from '../../charts/dependencies.ts';
import type { SourceContext } from '../../context.ts';
import { isFolder } from '../../files.ts';
import { objectsIn } from '../manifests.ts';
import { Chart, CRD_FILE } from './chart.ts';
import { templateOf } from './documents.ts';
import { chartInputs } from './inputs.ts';
import { paramsForChart } from './params.ts';
import { renderRelease } from './release.ts';
import { reportSchemas } from './schema.ts';
import { chartValues } from './values.ts';

export async function loadChart(path: string, context: SourceContext): Promise<object[]> {
  const { access, params } = context;
  access?.read(path);
  void inBackground(context.capabilities());
  const fetched = isFolder(path) ? await fetchDependencies(path, context) : new Map<string, Buffer>();
  // Reading a large chart blocks the process. By then the plan's lists are on their way, and the server works meanwhile.
  await context.documentLookup;
  const { inputs, name, parts } = chartInputs(path, params, fetched);
  const chart = new Chart(path, name, parts, chartValues({ ...context, params: paramsForChart(parts, context) }));
  inputs.addParams(params);
  return inputs.render(async () => {
    if (access) reportSchemas(path, access, fetched);
    const cluster = await context.cluster?.();
    const render = cluster && (await renderRelease(chart, context, cluster));
    if (render?.record.lookups.some(({ kind, namespace }) => kind === 'Secret' && namespace !== context.namespace))
      access?.run(path, 'it looks up Secrets outside its namespace');
    const { manifest, crdsOf } = render?.record ?? (await renderOffline(chart, context));
    const fileOf = (text: string): string => (context.nameOf ?? String)(join(path, templateOf(text)));
    const originFor = (text: string, index: number) => ({
      file: fileOf(text),
      render,
      generated: render?.record.generated[index],
    });
    // With both tools' hooks, what a document is depends on the others, so none can be taken as known.
    const isMixed = manifest.includes(ARGO_HOOK) && manifest.includes(HELM_HOOK);
    const reading = isMixed ? { ...context, documentLookup: undefined } : context;
    const objects = await objectsIn(manifest, path, reading, { originFor, isChart: true });
    if (isMixed) preferHelm(objects);
    return [...(await crdsIn(chart, crdsOf, context, render)), ...withHooks(objects, context)];
  });
}

async function renderOffline(chart: Chart, context: SourceContext): Promise<Pick<RenderRecord, 'manifest' | 'crdsOf'>> {
  const { templateOffline } = await import('./template.ts');
  const output = await templateOffline(chart, context, await context.capabilities());
  if (chart.mentions(/\blookup\s+"/)) {
    const message = 'the chart calls lookup, which finds nothing without a cluster';
    context.onWarning?.({ code: 'SuspiciousSource', file: chart.path, message });
  }
  return output;
}

async function crdsIn(
  { parts }: Chart,
  enabled: readonly string[],
  context: SourceContext,
  render: ChartRender | undefined,
): Promise<object[]> {
  const policy = context.helm?.crds;
  const marks = { [SHARED_ANNOTATION]: 'true', ...(policy === 'create' && { [UPDATE_ANNOTATION]: 'on-delete' }) };
  const shared = { ...context, annotations: { ...context.annotations, ...marks } };
  const objects: object[] = [];
  for (const { path, files } of parts.filter(({ place }) => policy !== 'skip' && enabled.includes(place))) {
    for (const [name, read] of [...files].filter(([one]) => CRD_FILE.test(one))) {
      const file = (context.nameOf ?? String)(join(path, name));
      const text = decodeText(read() ?? Buffer.alloc(0), file);
      objects.push(...(await objectsIn(text, file, shared, { originFor: () => ({ file, render }), isChart: true })));
    }
  }
  return objects;
}

/** A chart with an object that is a hook to both tools is written for both. Its `Sync` hooks are members to Helm. */
function preferHelm(objects: readonly object[]): void {
  const argos = objects.map((object) => mapAt(object, 'metadata.annotations')).filter((marks) => ARGO_HOOK in marks);
  if (!argos.some((marks) => HELM_HOOK in marks)) return;
  for (const marks of argos)
    if (HELM_HOOK in marks || marks[ARGO_HOOK] === 'Sync') marks[HOOK_TOOL_ANNOTATION] = 'helm';
}

/** Marks the chart's hooks as the component asks, and leaves out those that the caller does not want. */
function withHooks(objects: readonly object[], { helm, showsHook, onWarning }: SourceContext): object[] {
  const hooks = objects.filter((object) => hookSpecOf(object));
  const about = (hook: object, code: string, what: string): Problem => {
    const message = `is a hook (${hookSpecOf(hook)?.events.join(', ')}), and ${what}`;
    return { code, object: refOf(hook as KubeObject), ...placeOf(originOf(hook)), message };
  };
  if (helm?.hooks === 'refuse')
    failOn(hooks.filter(isCreatedByApply).map((hook) => about(hook, 'HelmHook', 'the component refuses hooks')));
  const hidden = new Set(hooks.filter((hook) => showsHook && (helm?.hooks === 'skip' || !showsHook(hook))));
  for (const hook of hooks) {
    if (hidden.has(hook) && hookSpecOf(hook)?.events.some((event) => event !== 'test'))
      onWarning?.(about(hook, 'HookSkipped', 'is left out'));
    if (helm?.hooks === 'skip') mapAt(hook, 'metadata.annotations')[HOOK_ANNOTATION] = 'skip';
  }
  return objects.filter((object) => !hidden.has(object));
}
