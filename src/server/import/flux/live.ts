// Reads Flux's objects from a cluster.

import { tolerate } from '../../../kube/api-error.ts';
import type { Client, ListRequest } from '../../../kube/client.ts';
import { CONFIG_MAPS, SECRETS } from '../../../kube/resource.ts';
import { isMap, listAt, mapAt, mapValues, stringAt } from '../../../objects/data/values.ts';
import { kindKeyOf } from '../../../objects/identity.ts';
import { isSecret } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { dataIn, listKinds, namespaceOf } from '../input.ts';
import { isFluxKind, KUSTOMIZATION } from './kinds.ts';

const PARENT_LABELS = ['namespace', 'name'].map((key) => `kustomize.toolkit.fluxcd.io/${key}`);
/** A shorter value counts only as a whole text, since it would be found in many others by chance. */
const SHORTEST_PART = 6;

/** With the Secrets and ConfigMaps that hold the Kustomizations' variables. */
export async function listLive(client: Client, request: ListRequest): Promise<KubeObject[]> {
  const objects = await listKinds(client, isFluxKind, request);
  const reads = objects
    .filter((object) => kindKeyOf(object) === KUSTOMIZATION)
    .map(async (one) => [`${namespaceOf(one)}/${one.metadata.name}`, await variablesOf(client, one)] as const);
  const holders = new Map<string, KubeObject[]>(await Promise.all(reads));
  const hidden = objects.map((object) => {
    const parent = PARENT_LABELS.map((label) => object.metadata.labels?.[label]).join('/');
    return { ...object, spec: withoutValuesOf(holders.get(parent)?.filter(isSecret) ?? [], object.spec) };
  });
  return [...hidden, ...[...holders.values()].flat()];
}

async function variablesOf(client: Client, kustomization: KubeObject): Promise<KubeObject[]> {
  const reads = listAt(kustomization, 'spec.postBuild.substituteFrom').map(async (entry) => {
    const resource = stringAt(entry, 'kind') === 'Secret' ? SECRETS : CONFIG_MAPS;
    const [namespace, name] = [namespaceOf(kustomization), stringAt(entry, 'name')];
    return (name && (await client.get(resource, { namespace, name }).catch(tolerate(403)))) || [];
  });
  return (await Promise.all(reads)).flat();
}

/** A live object has the values that its Kustomization has filled in. Those of Secrets become `${name}` again. */
function withoutValuesOf(secrets: readonly KubeObject[], spec: unknown): unknown {
  const variables = secrets
    .flatMap((secret) => Object.keys(mapAt(secret, 'data')).map((name) => ({ name, text: dataIn(secret, name) ?? '' })))
    // Flux takes the line breaks out.
    .map(({ name, text }) => ({ reference: `\${${name}}`, text: text.replaceAll('\n', '') }))
    .filter(({ text }) => text !== '')
    .sort((a, b) => b.text.length - a.text.length);
  const hide = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(hide);
    if (isMap(value)) return mapValues(value, hide);
    const whole = typeof value !== 'boolean' && variables.find(({ text }) => text === String(value));
    if (whole || typeof value !== 'string') return whole ? whole.reference : value;
    const parts = variables.filter(({ text }) => text.length >= SHORTEST_PART);
    return parts.reduce((result, { reference, text }) => result.split(text).join(reference), value);
  };
  return hide(spec);
}
