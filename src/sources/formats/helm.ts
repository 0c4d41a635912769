import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { failOn, type Problem } from '../../base/errors.ts';
import { refOf } from '../../objects/identity.ts';
import { jsonForYaml } from '../../objects/data/json.ts';
import { originOf, placeOf } from '../../objects/origin.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isMap } from '../../objects/data/values.ts';
import type { SourceContext } from '../context.ts';
import { isFolder } from '../files.ts';
import { helmHooksOf, objectsIn } from './manifests.ts';
import { runTool, programFor } from './programs.ts';

const HOOK = /^((pre|post)-(install|upgrade|delete|rollback)|test|test-success)$/;

export async function loadChart(chart: string, context: SourceContext): Promise<object[]> {
  const { name, namespace, params, helm, onWarning } = context;
  context.access?.read(chart);
  const capabilities = await context.capabilities();
  const command = [
    programFor('helm', context),
    'template',
    '--include-crds',
    `--namespace=${namespace}`,
    '--values=-',
    ...largeIntegers(params, '').map((setting) => `--set=${setting}`),
    ...(capabilities
      ? [`--kube-version=${capabilities.version}`, ...capabilities.apiVersions.map((api) => `--api-versions=${api}`)]
      : []),
    '--',
    helm?.release ?? name,
    resolve(chart),
  ];
  // Helm 4 loses a last line with no line break, and so every value, if its length is a multiple of 4096.
  const values = `${jsonForYaml(params)}\n`;
  const text = await runTool('helm', command, chart, context, values);
  const template = (document: string): string => join(chart, /^# Source: [^/\n]+\/(.+)$/m.exec(document)?.[1] ?? '');
  const objects = await objectsIn(text, chart, context, { generatedFrom: template, isChart: true });
  if (usesLookup(chart))
    onWarning?.({
      code: 'SuspiciousSource',
      file: chart,
      message: 'the chart calls lookup, which finds nothing here; a value that it would keep is made anew',
      hint: 'pass that value as a parameter',
    });

  const refusals: Problem[] = [];
  const ordinary = objects.filter((object) => {
    // Not --skip-tests, which would also hide an install hook that is a test as well.
    const hooks = hooksOf(object).filter((hook) => !hook.startsWith('test'));
    const about = hooks.length > 0 && { object: refOf(object as KubeObject), ...placeOf(originOf(object)) };
    if (about && hooks.some((hook) => /install|upgrade/.test(hook)) && helm?.hooks !== 'skip') {
      const hint =
        "turn it off in the chart's values, or leave the hooks out with `helm: {hooks: skip}` on the component";
      refusals.push({
        code: 'HelmHook',
        ...about,
        message: `is a Helm hook (${hooks.join(', ')}), and trueup does not run hooks`,
        hint,
      });
    } else if (about && helm?.hooks !== 'skip') {
      onWarning?.({
        code: 'SuspiciousSource',
        ...about,
        message: `is a Helm hook (${hooks.join(', ')}), and is left out`,
      });
    }
    return hooksOf(object).length === 0;
  });
  failOn(refusals);
  return ordinary;
}

/** Helm drops a template with a hook that it does not know, such as `crd-install`, so such an object is from `crds/`. */
function hooksOf(object: object): string[] {
  const hooks = helmHooksOf(object).map((hook) => hook.toLowerCase());
  return hooks.every((hook) => HOOK.test(hook)) ? hooks : [];
}

/** Helm reads the numbers of a values file as floats, and would print a build number as 2.0261225e+07. */
function largeIntegers(value: unknown, path: string): string[] {
  if (typeof value === 'bigint' || Number.isSafeInteger(value))
    return Math.abs(Number(value)) >= 1e6 ? [`${path}=${String(value)}`] : [];
  if (Array.isArray(value)) return value.flatMap((item, index) => largeIntegers(item, `${path}[${index}]`));
  return Object.entries(isMap(value) ? value : {}).flatMap(([key, item]) =>
    largeIntegers(item, (path && `${path}.`) + key.replace(/[^\w-]/gu, '\\$&')),
  );
}

function usesLookup(chart: string): boolean {
  const files = isFolder(chart) ? readdirSync(chart, { recursive: true, encoding: 'utf8' }) : [];
  return files.some(
    (file) => /templates.*\.(ya?ml|tpl)$/.test(file) && /\blookup\s+"/.test(readFileSync(join(chart, file), 'utf8')),
  );
}
