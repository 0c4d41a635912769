// Finds the parameters that no source can use, which are mostly misspelt. It goes by the sources' text, and when in
// doubt takes a parameter to be used.

import type { Problem } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import { findText } from '../objects/ciphertext.ts';
import { inputsOf } from '../objects/renderer-inputs.ts';
import type { ParamUsage, SourceContext } from './context.ts';
import { readIfFile } from './files.ts';
import { placeIn, type Layer } from './params.ts';

type GivenParams = { readonly layers: readonly Layer[]; readonly usages: readonly ParamUsage[] };

const FIELD = /\bparams\??\.([\w$]+)|\bextVar\(\s*['"]([^'"]+)/g;

export function unusedParams(components: readonly GivenParams[], isJudged: (layer: Layer) => boolean): Problem[] {
  const warnings = components.flatMap((component) =>
    component.layers
      .filter((layer) => !layer.mayBeUnused && isJudged(layer))
      .flatMap((layer) => {
        const usages = (layer.isOwn ? [component] : components).flatMap((one) => one.usages);
        const unused = Object.keys(layer.params).filter((name) => !usages.some(({ uses }) => uses(name)));
        return unused.map((name) => unusedParam(name, layer, usages));
      }),
  );
  return [...new Map(warnings.map((warning) => [JSON.stringify(warning), warning])).values()];
}

function unusedParam(name: string, layer: Layer, usages: readonly ParamUsage[]): Problem {
  const candidates = usages.flatMap(({ names }) => names()).filter((other) => other !== name);
  const meant = nearest(name, candidates, Math.max(2, name.length / 3));
  const hint =
    usages.length === 0
      ? "manifests and kustomizations take parameters only with a component's `substitute: true`"
      : meant && `did you mean ${meant}?`;
  const message = `the parameter ${name} (${layer.name}) is not used by any source that receives it`;
  return { code: 'UnusedParameter', ...placeIn(layer, [name]), message, ...(hint && { hint }) };
}

export function hasWord(text: string, word: string, before = '', after = ''): boolean {
  const escaped = word.replace(/\W/g, '\\$&');
  return text.includes(word) && new RegExp(`${before || '(?<!\\w)'}${escaped}${after || '(?!\\w)'}`, 'm').test(text);
}

/** For the objects of a module or of Jsonnet, which carry the files that were read. */
export function reportUsageByCode(
  objects: readonly object[],
  { params, onParamUsage, onWarning }: SourceContext,
): void {
  const files = (inputsOf(objects) ?? []).map(({ file }) => file);
  let code: string | undefined;
  const text = (): string => (code ??= files.map((file) => String(readIfFile(file) ?? '')).join('\n'));
  const names = (): string[] => [...text().matchAll(FIELD)].map(([, field, variable]) => field ?? variable ?? '');
  // trueup itself reads `tanka`, to pick an inline environment.
  const uses = (name: string): boolean =>
    name === 'tanka' || files.length === 0 || hasWord(text(), name) || takesAll(text());
  onParamUsage?.({ uses, names: () => [...names(), ...Object.keys(params).filter(uses)] });

  // JavaScript turns a missing parameter into this word.
  const [file] = files;
  if (!file || !findText(objects, (value) => value.includes('undefined'))) return;
  for (const name of new Set(names())) {
    if (Object.hasOwn(params, name) || !hasWord(text(), name, '\\bparams\\.', '(?! *(\\?|\\|\\||&&|[=!]=)|\\w)'))
      continue;
    const meant = nearest(name, Object.keys(params), 2);
    const message = `reads the parameter ${name}, which is not set, and its objects have the text "undefined"`;
    onWarning?.({ code: 'MissingParameter', file, message, ...(meant && { hint: `did you mean ${meant}?` }) });
  }
}

/** Whether the code spreads, iterates or passes on the whole map, and so need not name what it uses. */
function takesAll(code: string): boolean {
  const text = code.replace(/std\.extVar\(\s*['"]params['"]\s*\)/g, 'params');
  const aliases = [...text.matchAll(/(\w+) *= *(?:\w+\.)?params\b(?![.?[])|[{,] *params: *(\w+) *[,}]/g)];
  const map = `(\\w+\\.)?(${['params', ...aliases.map(([, one, other]) => one ?? other)].join('|')})\\b`;
  const forms = [
    `(\\.\\.\\.|\\bin |\\+ )${map}(?![.?[])`,
    `${map}(\\[[^'"]| \\+)`,
    `[(,]\\s*${map}\\s*\\)`,
    `[(:]\\s*${map}\\s*[,}]`,
  ];
  return new RegExp(forms.join('|')).test(text);
}
