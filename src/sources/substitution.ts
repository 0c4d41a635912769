// Fills `${name}` with a component's parameters. Flux does that to an object's text, and parses the result. Here it is
// done to each key and each string, so that no value can add a field or an object.

import { TrueupError, type Problem } from '../base/errors.ts';
import { nearest } from '../base/nearest.ts';
import { child, formatPath, type Location, type Path } from '../objects/data/path.ts';
import { describeType, isMap, own, type JsonObject } from '../objects/data/values.ts';
import { stepTo, withHiddenFields } from '../objects/hidden-fields.ts';
import { originOf, placeOf } from '../objects/origin.ts';
import type { KubeObject } from '../objects/types.ts';
import { resolvePlain } from '../objects/yaml/scalars.ts';
import type { SourceContext } from './context.ts';
import type { Edit } from './edits.ts';
import { BadSubstitution, envsubst } from './envsubst.ts';

const SWITCH = 'kustomize.toolkit.fluxcd.io/substitute';
const REFERENCE = /\$\{#?([\p{L}\p{Nd}_]+)/gu;
const ESCAPE_IT = `write $\${ to keep it as it is, or annotate the object ${SWITCH}: disabled`;
/** Where Kubernetes takes only text, so that a number which Flux would make of a value could only fail. */
const ALWAYS_TEXT =
  /^metadata\.(name|namespace)$|(^|\.)(labels|annotations|matchLabels|nodeSelector|args|command)(\.[\w$-]+|\[.*\])$|\.env\[\d+\]\.value$|^spec\.selector(\.[\w$-]+|\[.*\])$|\.matchExpressions\[\d+\]\.values\[/;

export function substitutionFor(context: SourceContext): { edit: Edit } & Pick<SourceContext, 'documentLookup'> {
  const { params, decrypted = [], name, onWarning } = context;
  // An optional `paramsFrom` that has gone must give the defaults, and not put the `${…}` themselves into the cluster.
  if (Object.keys(params).length + decrypted.length === 0) {
    const message = `the component ${name} has no parameter at all, so as in Flux nothing is substituted`;
    onWarning?.({ code: 'SuspiciousSource', message, hint: 'give the component at least one parameter' });
    return { edit: (object) => object };
  }
  const used = new Set<string>();
  context.onParamUsage?.({ uses: (one) => used.has(one), names: () => [...used] });
  return {
    edit: (object) => substituted(object, context, used),
    // A known document is not parsed, so the names that it uses are taken from its text.
    documentLookup: context.documentLookup?.then(
      (find) =>
        find &&
        ((text, key) => {
          const document = find(text, key);
          if (document.isKnown) for (const [, one = ''] of text.matchAll(REFERENCE)) used.add(one);
          return document;
        }),
    ),
  };
}

function substituted(object: KubeObject, { params, decrypted = [] }: SourceContext, used: Set<string>): KubeObject {
  const { labels, annotations } = object.metadata;
  if ([labels, annotations].some((marks) => own(marks, SWITCH) === 'disabled')) return object;
  const problems: Problem[] = [];
  const secretLocations: Location[] = [];

  const expand = (text: string, location: Location): { result: string; values: string[] } => {
    const [values, reported]: [string[], number] = [[], problems.length];
    const report = (message: string, hint: string): void => {
      const place = placeOf(originOf(object), location);
      problems.push({ code: 'SubstitutionFailed', ...place, message: `${formatPath(location)} ${message}`, hint });
    };
    const variables = (name: string, isRequired: boolean): string => {
      const value = own(params, name) ?? undefined;
      used.add(name);
      if (typeof value === 'object') report(`uses \${${name}}, which is ${describeType(value)}`, 'give it one value');
      if (value === undefined && isRequired) report(`uses \${${name}}, which is not set`, hintForUnset(name, params));
      if (decrypted.some((secrets) => own(secrets, name) !== undefined)) secretLocations.push(location);
      values.push(typeof value === 'object' ? '' : String((value as string | undefined) ?? ''));
      return values.at(-1) as string;
    };
    try {
      return { result: text.includes('$') ? envsubst(text, variables) : text, values };
    } catch (error) {
      if (!(error instanceof BadSubstitution)) throw error;
      // Its names may be no variables at all.
      problems.length = reported;
      report(`has a substitution that cannot be read: ${error.message}`, ESCAPE_IT);
      return { result: text, values };
    }
  };
  const visit = (value: unknown, location: Location): unknown => {
    if (Array.isArray(value)) return value.map((item: unknown, index) => visit(item, [...location, index]));
    if (isMap(value)) {
      const entries = Object.entries(value).map(([key, item]) => {
        const { result } = expand(key, location);
        return [result, visit(item, [...location, result])] as const;
      });
      return Object.fromEntries(entries);
    }
    if (typeof value !== 'string') return value;
    const { result, values } = expand(value, location);
    if (values.length === 0 || !value.startsWith('${'))
      return scalarOf(result, values.length === 0 || isText(location));
    // Flux's users keep a number as text with quotes in a default, or with a variable that holds one quote.
    const [, quote, quoted] = /^(["'])([^"'\\\n]*)\1$/.exec(result) ?? [];
    const isOwnQuote = values.some((one) => one.length > 1 && one.includes(quote ?? ''));
    return quoted === undefined || isOwnQuote ? scalarOf(result, isText(location)) : quoted;
  };
  const isText = (location: Location): boolean =>
    ['ConfigMap', 'Secret'].includes(object.kind)
      ? location[0] !== 'immutable'
      : ALWAYS_TEXT.test(formatPath(location));

  const result = visit(object, []) as KubeObject;
  if (problems.length > 0) throw new TrueupError(problems);
  return withHiddenFields(
    result,
    secretLocations.flatMap((location) => (location.length > 0 ? [pathTo(result, location)] : [])),
  );
}

function scalarOf(text: string, staysText: boolean): unknown {
  const value = staysText ? text : resolvePlain(text);
  return Number.isNaN(value) ? text : value;
}

function pathTo(value: unknown, [key, ...rest]: Location): Path {
  if (key === undefined) return [];
  const item = child(value, key);
  return [typeof key === 'number' ? stepTo(item) : key, ...pathTo(item, rest)];
}

function hintForUnset(name: string, params: JsonObject): string {
  const meant = nearest(name, Object.keys(params), 2);
  return meant ? `did you mean ${meant}?` : `set it, or give it a default as \${${name}:=…}; or ${ESCAPE_IT}`;
}
