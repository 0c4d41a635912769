// An Application's `ignoreDifferences`, as `ignore` rules. Pure.

import { EVERY_ITEM, formatPath, type PathElement } from '../../../objects/data/path.ts';
import { listAt } from '../../../objects/data/values.ts';
import { kindKey } from '../../../objects/identity.ts';
import { ignoredPathError } from '../../../objects/validate.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';

/** One step of the jq that people write here: a key, an index, every item, or the items with some value. */
const JQ_STEP =
  /\s*\|?\s*(?:\.?\[\]\??\s*\|\s*select\(\s*\.(\w+)\s*==\s*"([^"\\]*)"\s*\)|\.(\w+)|\.?\["([^"\\]*)"\]|\."([^"\\]*)"|\.?\[(\d*)\])\??/gy;

export function convertIgnores({ root, spec, original }: Draft): void {
  const entries = root.at('spec.ignoreDifferences');
  spec.ignore = entries.items().flatMap((entry) => {
    const [group = '', kind, name, namespace] = ['group', 'kind', 'name', 'namespace']
      .map((key) => entry.at(key).text())
      .map((text) => (text === '*' ? undefined : text));
    if (/[*?[{]/.test(group + (kind ?? '')) || (group && !kind))
      return entry.drop('an App cannot pick kinds by a pattern', 'manual') ?? [];
    const paths = [
      ...entry
        .at('jsonPointers')
        .items()
        .map((field) => checked(field, field.text())),
      ...entry
        .at('jqPathExpressions')
        .items()
        .map((field) => checked(field, pathOfJq(field.text() ?? ''))),
    ].filter((path) => path !== undefined);
    const managers = entry.at('managedFieldsManagers').texts();
    const resources =
      (kind ?? name ?? namespace) ? [{ kind: kind && kindKey({ group, kind }), namespace, name }] : undefined;
    const rule = { resources, ...(paths.length > 0 && { paths }), ...(managers.length > 0 && { managers }) };
    return paths.length + managers.length > 0 ? rule : [];
  });
  const isRespected = listAt(original, 'spec.syncPolicy.syncOptions').includes('RespectIgnoreDifferences=true');
  if (spec.ignore.length > 0 && !isRespected)
    entries.remark('works as with RespectIgnoreDifferences=true: a commit no longer changes these fields');
}

function checked(field: Field, path: string | undefined): string | undefined {
  return path && !ignoredPathError(path) ? path : field.drop('it is not a path that an App can ignore', 'manual');
}

function pathOfJq(expression: string): string | undefined {
  const steps = [...expression.trim().matchAll(JQ_STEP)];
  if (steps.map(([text]) => text).join('') !== expression.trim()) return undefined;
  return formatPath(
    steps.map(([, field, value, bare, bracketed, quoted, index]): PathElement => {
      if (field) return { [field]: value };
      return bare ?? bracketed ?? quoted ?? (index ? Number(index) : EVERY_ITEM);
    }),
  );
}
