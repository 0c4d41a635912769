// Which of a component's parameters a chart gets, and which it can use.

import { attempt } from '../../../base/errors.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { child } from '../../../objects/data/path.ts';
import { decodeText } from '../../../objects/data/text.ts';
import type { JsonObject } from '../../../objects/data/values.ts';
import type { SourceContext } from '../../context.ts';
import { undeclaredKeys } from '../../json-schema.ts';
import { hasWord } from '../../param-usage.ts';
import { withoutParams } from '../../params.ts';
import type { ChartPart } from './chart.ts';

const TEMPLATE_OR_VALUES = /^(templates\/.*|values\.yaml)$/s;
const TAKES_ALL =
  /\b(to\w+|range|keys|mustTo\w+)\b[^|}\n]*\.Values(?![.\w])|\.Values *\| *to[A-Z]|\bindex \S*\.Values [^"]/;

/** A parameter that every component inherits is left out where the chart's schema forbids it. */
export function paramsForChart(parts: readonly ChartPart[], context: SourceContext): JsonObject {
  const { ownParams, onParamUsage } = context;
  const top = parts.find(({ place }) => place === '');
  const textOf = (path: string): string => attempt(() => decodeText(top?.files.get(path)?.() as Buffer, path)) ?? '';
  const schema: unknown = ownParams && attempt(() => JSON.parse(textOf('values.schema.json')));
  const forbidden = undeclaredKeys(context.params, schema).flatMap(({ path, isForbidden }) => {
    const isInherited = path.reduce<unknown>(child, ownParams) === undefined;
    return isForbidden && isInherited && path.every((step) => typeof step === 'string') ? [path] : [];
  });
  const params = withoutParams(context.params, forbidden);

  let all: string | undefined;
  // A value may be a template too.
  const templates = (): string =>
    (all ??= parts
      .flatMap(({ files }) => [...files].flatMap(([path, read]) => (TEMPLATE_OR_VALUES.test(path) && read()) || []))
      .join('\n')) + stringifyJson(Object.values(params));
  const isRead = (name: string): boolean =>
    name === 'global' ||
    hasWord(textOf('values.yaml'), name, `^["']?`, `["']?:`) ||
    ['Chart.yaml', 'requirements.yaml'].some(
      (path) => /^dependencies:/m.test(textOf(path)) && hasWord(textOf(path), name),
    ) ||
    parts.some(({ place }) => place.startsWith(`charts/${name}`)) ||
    // Once the whole map has been given another name, any mention may be a use.
    hasWord(templates(), name, /\.Values(?![.\w])/.test(templates()) ? '' : '\\.Values\\.') ||
    TAKES_ALL.test(templates());
  onParamUsage?.({
    uses: (name) => Object.hasOwn(params, name) && isRead(name),
    names: () =>
      [...textOf('values.yaml').matchAll(/^([\w-]+):/gm), ...templates().matchAll(/\.Values\.(\w+)/g)].map(
        ([, name = '']) => name,
      ),
  });
  return params;
}
