import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { inBackground } from '../../base/async.ts';
import { failOn, type Problem } from '../../base/errors.ts';
import type { Capabilities } from '../../kube/capabilities.ts';
import { refOf } from '../../objects/identity.ts';
import { originOf, placeOf } from '../../objects/origin.ts';
import type { KubeObject } from '../../objects/types.ts';
import { fetchDependencies } from '../charts/dependencies.ts';
import type { SourceContext } from '../context.ts';
import { isFolder } from '../files.ts';
import { chartInputs } from './chart-inputs.ts';
import { reportSchemas } from './chart-schema.ts';
import { chartValues } from './chart-values.ts';
import { helmHooksOf, objectsIn } from './manifests.ts';
import { programFor, runTool, withPrivateFile } from './programs.ts';

const HOOK = /^((pre|post)-(install|upgrade|delete|rollback)|test|test-success)$/;

export async function loadChart(chart: string, context: SourceContext): Promise<object[]> {
  const { access, params, helm, onWarning } = context;
  access?.read(chart);
  const fetched = isFolder(chart) ? await fetchDependencies(chart, context) : undefined;
  if (fetched?.size)
    return withPrivateFile('unused', '', (unused) => {
      const copy = join(dirname(unused), 'chart');
      cpSync(chart, copy, { recursive: true, dereference: true });
      for (const [path, bytes] of fetched) {
        mkdirSync(dirname(join(copy, path)), { recursive: true });
        writeFileSync(join(copy, path), bytes);
      }
      if (access) reportSchemas(copy, access);
      return loadChart(copy, { ...context, access: undefined, nameOf: (file) => file.replace(copy, chart) });
    });
  const capabilities = inBackground(context.capabilities());
  const { inputs, usesLookup } = chartInputs(chart, params);
  inputs.addParams(params);
  return inputs.render(async () => {
    if (access) reportSchemas(chart, access);
    const objects = await template(chart, context, await capabilities);
    if (usesLookup)
      onWarning?.({
        code: 'SuspiciousSource',
        file: chart,
        message: 'the chart calls lookup, which finds nothing here; a value that it would keep is made anew',
        hint: 'pass that value as a parameter',
      });
    if (helm?.hooks !== 'skip') checkHooks(objects, context);
    return objects.filter((object) => hooksOf(object).length === 0);
  });
}

async function template(
  chart: string,
  context: SourceContext,
  capabilities: Capabilities | undefined,
): Promise<object[]> {
  const { name, namespace, helm } = context;
  const values = chartValues(context);
  const command = [
    programFor('helm', context),
    'template',
    '--include-crds',
    `--namespace=${namespace}`,
    ...values.args,
    ...(capabilities
      ? [`--kube-version=${capabilities.version}`, ...capabilities.apiVersions.map((api) => `--api-versions=${api}`)]
      : []),
    '--',
    helm?.release ?? name,
    resolve(chart),
  ];
  const text = await runTool('helm', command, chart, context, values.input);
  const generatedFrom = (document: string): string =>
    (context.nameOf ?? String)(join(chart, /^# Source: [^/\n]+\/(.+)$/m.exec(document)?.[1] ?? ''));
  return objectsIn(text, chart, context, { generatedFrom, isChart: true });
}

/** Refuses install and upgrade hooks, and warns of the others, except tests. */
function checkHooks(objects: readonly object[], { onWarning }: SourceContext): void {
  const hint = "turn it off in the chart's values, or leave the hooks out with `helm: {hooks: skip}` on the component";
  const refusals: Problem[] = [];
  for (const object of objects) {
    // Helm's --skip-tests would also hide an install hook that is a test as well.
    const hooks = hooksOf(object).filter((hook) => !hook.startsWith('test'));
    if (hooks.length === 0) continue;
    const about = { object: refOf(object as KubeObject), ...placeOf(originOf(object)) };
    const isHook = `is a Helm hook (${hooks.join(', ')})`;
    if (hooks.some((hook) => /install|upgrade/.test(hook)))
      refusals.push({ code: 'HelmHook', ...about, message: `${isHook}, and trueup does not run hooks`, hint });
    else onWarning?.({ code: 'SuspiciousSource', ...about, message: `${isHook}, and is left out` });
  }
  failOn(refusals);
}

/** Helm drops a template with an unknown hook, such as `crd-install`, so an object that has one is from `crds/`. */
function hooksOf(object: object): string[] {
  const hooks = helmHooksOf(object).map((hook) => hook.toLowerCase());
  return hooks.every((hook) => HOOK.test(hook)) ? hooks : [];
}
