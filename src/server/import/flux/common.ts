// The fields that a Kustomization and a HelmRelease have in common. Pure.

import { kindKeyOf } from '../../../objects/identity.ts';
import type { AppObjectSpec } from '../../api/types.ts';
import type { AppOverride, Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { imageOverride, patchOverrides } from '../overrides.ts';

export type ParamsReference = NonNullable<AppObjectSpec['paramsFrom']>[number];

const GENERATED_NAME = /-[245-9bcdfghkmt]{10}$/;

export function convertCommon(draft: Draft): void {
  const { spec } = draft;
  const given = draft.root.at('spec');
  const account = given.at('serviceAccountName');
  if (given.at('suspend').flag()) spec.suspend = true;
  spec.timeout = given.at('timeout').duration();
  spec.readiness = given.at('healthCheckExprs').items().map(readinessRule);
  if (given.at('kubeConfig').isSet) convertKubeConfig(draft, given.at('kubeConfig'));
  if (spec.kubeConfig && account.text())
    account.drop("in another cluster, an App has its kubeconfig's rights", 'manual');
  else spec.serviceAccountName = account.text();
}

/** Without any kubeConfig, the App would go to the server's own cluster. */
function convertKubeConfig(draft: Draft, field: Field): void {
  const given = field.at('secretRef.name').text();
  const name = given ?? `${draft.name}-cluster`;
  draft.refer(draft.original, given);
  draft.spec.kubeConfig = { secretRef: { name, key: field.at('secretRef.key').text() } };
  if (!given) field.drop(`an App needs a kubeconfig, so put one in the Secret ${name}`, 'suspend');
}

/** Flux asks `inProgress` first. */
function readinessRule(entry: Field) {
  const keys = ['apiVersion', 'kind', 'inProgress', 'current', 'failed'];
  const [apiVersion = '', kind = '', inProgress, current, failed] = keys.map((key) => entry.at(key).text()?.trim());
  const settled = (test: string | undefined) => (test && inProgress ? `!(${inProgress}) && (${test})` : test);
  return { kind: kindKeyOf({ apiVersion, kind }), ready: settled(current) ?? '', failed: settled(failed) };
}

/** `holder` has `patches` and `images`. */
export function kustomizeOverrides(holder: Field): AppOverride[] {
  const imageOf = (entry: Field): AppOverride => {
    const [name, newName, newTag, digest] = ['name', 'newName', 'newTag', 'digest'].map((key) => entry.at(key).text());
    return imageOverride({ name, newName, newTag, digest });
  };
  return [...holder.at('patches').items().flatMap(patchOverrides), ...holder.at('images').items().map(imageOf)];
}

export function commonMetadata(spec: Field): AppOverride[] {
  const [labels, annotations] = ['labels', 'annotations'].map((key) => spec.at(`commonMetadata.${key}`).map());
  const metadata = { ...(labels && { labels }), ...(annotations && { annotations }) };
  return (labels ?? annotations) ? [{ merge: { metadata } }] : [];
}

/** An entry of `substituteFrom` or `valuesFrom`. */
export function paramsReference(draft: Draft, entry: Field): ParamsReference {
  const [kind, name = ''] = [entry.at('kind').text() as ParamsReference['kind'], entry.at('name').text()];
  draft.refer(draft.original, name, kind);
  if (GENERATED_NAME.test(name))
    entry.at('name').remark('ends in a hash, which Kustomize no longer updates here: set disableNameSuffixHash');
  return { kind, name, optional: entry.at('optional').flag() || undefined };
}
