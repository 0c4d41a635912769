// Kustomize's `target`, as the `resources` of an override. Pure.

import { kindKey } from '../../objects/identity.ts';
import type { AppOverride } from './draft.ts';
import type { Field, Hold } from './field.ts';

export type Resources = NonNullable<AppOverride['resources']>;
type Selector = NonNullable<Resources[number]['labelSelector']>;
type Requirement = NonNullable<Selector['matchExpressions']>[number];

const REQUIREMENT = /^(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([\w.,\s-]+)\))?$/;

/** Undefined, and reported, if no `resources` pick the same objects. */
export function resourcesFor(target: Field, hold: Hold): Resources | undefined {
  const [group, version] = [target.at('group').text(), target.at('version').text()];
  const [groups, kinds, names, namespaces] = ['group', 'kind', 'name', 'namespace'].map((key) =>
    alternativesIn(target.at(key).text()),
  );
  const labels = target.at('labelSelector').text();
  const labelSelector = labels === undefined ? undefined : parseSelector(labels);
  if (target.at('annotationSelector').text()) return target.drop('an App cannot pick objects by annotation', hold);
  if (labels && !labelSelector) return target.drop('its labelSelector cannot be read', hold);
  if (!groups || !kinds || !names || !namespaces) return target.drop('an App cannot pick objects by a pattern', hold);
  if (groups[0] && !kinds[0] && !version) return target.drop('an App cannot pick objects by their group alone', hold);
  const apiVersion = groups[0] && !kinds[0] ? `${group}/${version}` : undefined;
  return kinds
    .flatMap((kind) => (kind ? groups.map((one = '') => kindKey({ group: one, kind })) : [undefined]))
    .flatMap((kind) =>
      namespaces.flatMap((namespace) => names.map((name) => ({ apiVersion, kind, namespace, name, labelSelector }))),
    );
}

/** The texts that a regular expression such as `(a|b)` stands for. Among them, undefined stands for any. */
function alternativesIn(pattern = '.*'): (string | undefined)[] | undefined {
  if (pattern === '.*') return [undefined];
  const texts = pattern
    .replace(/^\^?\(?|\)?\$?$/g, '')
    .replaceAll('\\.', '.')
    .split('|');
  return texts.every((text) => /^[\w.:-]+$/.test(text)) ? texts : undefined;
}

function parseSelector(text: string): Selector | undefined {
  const matchExpressions = text.split(/,(?![^(]*\))/).map((part): Requirement | undefined => {
    const [, not, key, sign, value = '', word, list] = REQUIREMENT.exec(part.trim()) ?? [];
    if (!key || (not && (sign ?? word))) return undefined;
    if (!sign && !word) return { key, operator: not ? 'DoesNotExist' : 'Exists' };
    const values = list?.split(',').map((one) => one.trim()) ?? [value];
    return { key, operator: sign === '!=' || word === 'notin' ? 'NotIn' : 'In', values };
  });
  return matchExpressions.every((one) => one !== undefined) ? { matchExpressions } : undefined;
}
