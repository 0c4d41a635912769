// The `helm` settings of an Application's source. Weakest first, its values are files, inline values and parameters.

import { existsSync } from 'node:fs';
import { attempt } from '../../../base/errors.ts';
import { parsePath, type Location } from '../../../objects/data/path.ts';
import { isMap, own, stringAt, type JsonObject } from '../../../objects/data/values.ts';
import { joinPatches } from '../../../objects/merging/merge-patch.ts';
import { parseDocuments } from '../../../objects/yaml/documents.ts';
import { readDocuments, withSettings, type Setting } from '../../../sources/index.ts';
import { repositoryIdOf } from '../../sources/repository-id.ts';
import { fromRoot, pathBetween, type Checkouts } from '../checkouts.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';

export async function convertHelm(
  draft: Draft,
  source: Field,
  sources: readonly Field[],
  checkouts: Checkouts,
): Promise<void> {
  const helm = source.at('helm');
  const release = helm.at('releaseName').text() ?? draft.original.metadata.name;
  draft.spec.helm = { release, crds: helm.at('skipCrds').flag() ? 'skip' : undefined };
  if (helm.at('namespace').value === draft.spec.namespace) helm.at('namespace').skip();

  const { valuesFiles, copied } = await convertFiles(draft, source, sources, checkouts);
  const values = joinPatches(...copied, inlineValues(helm));
  const settings = helm
    .at('parameters')
    .items()
    // Helm reads --set-string after --set.
    .sort((a, b) => Number(a.at('forceString').value === true) - Number(b.at('forceString').value === true))
    .flatMap((parameter) => settingOf(draft, parameter, valuesFiles.length > 0) ?? []);
  const layers = withSettings([{ name: '', params: values }], { files: [], settings });
  Object.assign(draft.spec, { valuesFiles, params: joinPatches(...layers.map(({ params }) => params)) });
}

/** An App can name only files of its own source. Others are copied from a checkout. */
async function convertFiles(
  { spec }: Draft,
  source: Field,
  sources: readonly Field[],
  checkouts: Checkouts,
): Promise<{ valuesFiles: string[]; copied: JsonObject[] }> {
  const [valuesFiles, copied, folder]: [string[], JsonObject[], string] = [[], [], spec.source?.path ?? ''];
  const mayBeMissing = source.at('helm.ignoreMissingValueFiles').flag();
  for (const [index, field] of source.at('helm.valueFiles').items().entries()) {
    const written = field.text() ?? '';
    const [, ref, rest = written] = /^\$([^/]+)(\/.*)$/s.exec(written) ?? [];
    const lender = ref === undefined ? source : sources.find((other) => other.at('ref').value === ref);
    const path = rest.startsWith('/') ? fromRoot(rest) : fromRoot(folder, rest);
    const local = checkouts.locateSource(stringAt(lender?.value, 'repoURL'), path);
    if (!lender || /:\/\/|[$*?[]/.test(rest)) field.drop('an App takes no URL, pattern or variable here', 'suspend');
    else if (lender === source && spec.source?.chart) {
      if (index > 0 || path !== 'values.yaml') field.drop('an App cannot name a file inside a chart', 'suspend');
    } else if (mayBeMissing && local && !existsSync(local)) field.drop('it is missing, and an App needs all its files');
    else if (revisionOf(lender) === revisionOf(source) && copied.length === 0) {
      valuesFiles.push(pathBetween(folder, path));
      if (mayBeMissing && !local) field.remark('must exist, since an App cannot skip a missing file');
    } else if (local) {
      copied.push(...(await readDocuments(local)).map(({ value }) => value).filter(isMap));
      field.remark('is copied into params, since an App has one source: later changes of the file have no effect');
    } else field.drop('an App has one source, so its values must be copied from a checkout into params', 'suspend');
  }
  return { valuesFiles, copied };
}

function revisionOf({ value }: Field): string {
  return `${repositoryIdOf(stringAt(value, 'repoURL') ?? '')} ${stringAt(value, 'targetRevision') || 'HEAD'}`;
}

/** `valuesObject` takes the place of `values`. */
function inlineValues(helm: Field): JsonObject {
  const [object, text = ''] = [helm.at('valuesObject').map(), helm.at('values').text()];
  if (object) return object;
  const maps = attempt(() => parseDocuments(text, '', { repeatedKeys: 'last-wins' }))?.map(({ value }) => value ?? {});
  return maps?.every(isMap) ? joinPatches(...maps) : (helm.at('values').drop('it is not a YAML map', 'suspend') ?? {});
}

function settingOf(draft: Draft, parameter: Field, hasFiles: boolean): Setting | undefined {
  const path = parsePath(parameter.at('name').text() ?? '');
  const [text, isText] = [expanded(draft, parameter.at('value').text() ?? ''), parameter.at('forceString').flag()];
  if (!path || path.some(isMap)) return parameter.drop('its name cannot be read', 'suspend');
  if (text === undefined) return parameter.drop("it uses a variable of Argo CD's that is not known here", 'suspend');
  if (hasFiles && path.some((step) => typeof step === 'number'))
    parameter.remark('sets an item of a list, and so replaces any such list in a values file', 'manual');
  const scalar = (one: string): unknown => {
    const isTyped = !isText && /^(true|false|null|0|-?[1-9]\d{0,14})$/i.test(one);
    return isTyped ? JSON.parse(one.toLowerCase()) : one.replace(/\\(.)/gs, '$1');
  };
  const value = /^\{.*\}$/s.test(text)
    ? text
        .slice(1, -1)
        .split(/(?<!\\),/)
        .map(scalar)
    : scalar(text);
  return { name: '', component: undefined, path: path as Location, value, form: 'plain' };
}

/** Fills in those of Argo CD's variables that never change. Undefined if there are others. */
function expanded({ original, spec }: Draft, text: string): string | undefined {
  const variables = {
    $: '$',
    ARGOCD_APP_NAME: original.metadata.name,
    ARGOCD_APP_NAMESPACE: spec.namespace,
    ARGOCD_APP_PROJECT_NAME: stringAt(original, 'spec.project'),
  };
  let isKnown = true;
  const result = text.replace(/\$(?:\{(\w+)\}|(\w+|\$))/g, (_, braced?: string, bare?: string) => {
    const value = own(variables, braced ?? bare ?? '') as string | undefined;
    isKnown &&= value !== undefined;
    return value ?? '';
  });
  return isKnown ? result : undefined;
}
