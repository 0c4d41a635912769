// The documents of a render, and how two renders differ. Pure.

import { attempt } from '../../../base/errors.ts';
import { STANDARD_VERBS, type Resource } from '../../../kube/resource.ts';
import type { RenderRecord } from '../../../objects/chart-render.ts';
import { jsonForYaml } from '../../../objects/data/json.ts';
import { equal, listAt, own, stringAt } from '../../../objects/data/values.ts';
import { diffValues } from '../../../objects/diff.ts';
import { withoutFields } from '../../../objects/generated-fields.ts';
import { CRD, joinApiVersion, kindKeyOf } from '../../../objects/identity.ts';
import { flattenLists } from '../../../objects/lists.ts';
import { foldStringData } from '../../../objects/normalise.ts';
import { isSecret } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { splitDocuments } from '../../../objects/yaml/documents.ts';

type Generated = RenderRecord['generated'];

export interface ChartDocument {
  readonly text: string;
  /** Undefined if it is empty or invalid. Loading the render reports the latter. */
  readonly value: unknown;
}

export function documentsOf(manifest: string): ChartDocument[] {
  return [...splitDocuments(manifest, '')].map((raw) => {
    const value = attempt(() => raw.parse({ repeatedKeys: 'last-wins' })[0]?.value);
    return { text: raw.text, value: isObject(value) ? asApplied(value) : value };
  });
}

/** The manifest of these documents, with `values` in place of theirs. One that stays the same keeps its text. */
export function manifestWith(documents: readonly ChartDocument[], values: readonly unknown[]): string {
  const texts = documents.map(({ text, value }, index) =>
    equal(values[index], value)
      ? text
      : `${index === 0 ? '---\n' : ''}${/^# Source: .*\n/m.exec(text)?.[0] ?? ''}${jsonForYaml(values[index])}\n`,
  );
  return texts.join('---\n');
}

export function objectsOf(documents: readonly ChartDocument[]): KubeObject[] {
  return documents.flatMap(({ value }) => flattenLists(value)).filter(isObject);
}

export function isObject(value: unknown): value is KubeObject {
  return ['apiVersion', 'kind'].every((key) => stringAt(value, key)) && Boolean(own(value, 'metadata'));
}

export function asApplied(object: KubeObject): KubeObject {
  const copy = { ...object };
  if (isSecret(copy)) foldStringData(copy);
  return copy;
}

/** The template that a document came from, within the top chart. */
export function templateOf(text: string): string {
  return /^# Source: [^/\n]+\/(.+)$/m.exec(text)?.[1] ?? '';
}

/** Documents are paired by their template and their place in it, since a name may be random too. */
function byPlace(documents: readonly ChartDocument[]): Map<string, ChartDocument> {
  const counts = new Map<string, number>();
  return new Map(
    documents.map((document) => {
      const source = `${templateOf(document.text)} ${stringAt(document.value, 'kind')}`;
      counts.set(source, (counts.get(source) ?? 0) + 1);
      return [`${source} ${counts.get(source)}`, document];
    }),
  );
}

/** The fields in which two renders of the same inputs differ. */
export function generatedFields(documents: readonly ChartDocument[], again: readonly ChartDocument[]): Generated {
  const others = byPlace(again);
  const differing = [...byPlace(documents)].flatMap(([place, { value }], index) => {
    const paths = others.has(place) ? diffValues(value, others.get(place)?.value, []).map(({ path }) => path) : [];
    return paths.some((path) => path.length > 0) ? [[index, paths] as const] : [];
  });
  return Object.fromEntries(differing);
}

/** Whether two renders give the same objects, but for the fields that are `generated` in the first. */
export function isSameOutput(
  documents: readonly ChartDocument[],
  other: readonly ChartDocument[],
  generated: Generated,
): boolean {
  const lasting = (all: readonly ChartDocument[]): unknown[] =>
    all.map(({ value }, index) => withoutFields(value, generated[index] ?? []));
  return equal(lasting(documents), lasting(other));
}

/** The kinds that the CRDs among these objects serve. */
export function kindsDefinedBy(objects: readonly KubeObject[]): Resource[] {
  return objects
    .filter((object) => isObject(object) && kindKeyOf(object) === CRD)
    .flatMap((crd) => {
      const field = (path: string): string => stringAt(crd, `spec.${path}`) ?? '';
      const names = { group: field('group'), kind: field('names.kind'), plural: field('names.plural') };
      const resource = {
        ...names,
        namespaced: field('scope') === 'Namespaced',
        verbs: STANDARD_VERBS,
        hasStatus: false,
      };
      const served = listAt(crd, 'spec.versions').filter((one) => own(one, 'served'));
      return served.map((one) => ({ ...resource, version: stringAt(one, 'name') ?? '' }));
    });
}

/** As `.Capabilities.APIVersions` spells them. */
export function apiVersionsOf(kinds: readonly Resource[]): string[] {
  return kinds.flatMap((one) => [joinApiVersion(one), `${joinApiVersion(one)}/${one.kind}`]);
}
