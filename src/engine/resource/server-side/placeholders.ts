// The known places where a declared value only holds the place for one that somebody else fills in. This is a table and
// not a rule, since elsewhere an empty value means something: an empty `podSelector` selects every Pod. Pure.

import { EVERY_ITEM, locate, valuesAt, type Path } from '../../../objects/data/path.ts';
import { isSmaller } from '../../../objects/data/quantity.ts';
import { at, equal, listAt, stringAt } from '../../../objects/data/values.ts';
import { API_SERVICE, kindKeyOf } from '../../../objects/identity.ts';
import { isPlaceholderBundle } from '../../../objects/normalise.ts';
import type { KubeObject } from '../../../objects/types.ts';

const CLAIM = 'PersistentVolumeClaim';
const WEBHOOKS = ['Mutating', 'Validating'].map((type) => `${type}WebhookConfiguration.admissionregistration.k8s.io`);
/** The sizes that can grow but never shrink. */
const SIZES: ReadonlyMap<string, Path> = new Map([
  [CLAIM, ['spec', 'resources', 'requests', 'storage']],
  ['PersistentVolume', ['spec', 'capacity', 'storage']],
]);

const under = (prefix: Path, ...names: string[]): Path[] => names.map((name) => [...prefix, name]);

/** By kind: the places where an empty value is a placeholder. */
const WHEN_EMPTY: ReadonlyMap<string, readonly Path[]> = new Map([
  // Certificate controllers.
  ['Secret', under(['data'], 'tls.crt', 'tls.key', 'ca.crt')],
  // OpenShift's CA injectors.
  ['ConfigMap', under(['data'], 'ca-bundle.crt', 'service-ca.crt')],
  // AKS adds exemptions to the selectors, and Knative's and Tekton's webhooks write their own rules.
  ...WEBHOOKS.map(
    (kind) => [kind, under(['webhooks', EVERY_ITEM], 'namespaceSelector', 'objectSelector', 'rules')] as const,
  ),
  ['ServiceAccount', under([], 'secrets', 'imagePullSecrets')],
  ['Endpoints', [['subsets']]],
  [CLAIM, [['spec', 'volumeName']]],
  ['Route.route.openshift.io', [['spec', 'host']]],
]);

const isEmpty = (value: unknown): boolean => value === '' || equal(value, {}) || equal(value, []);

/**
 * The places that keep their live value whoever has set it. A claim is given its class and its volume once, and a
 * mutating webhook may inject a CA bundle into our own write.
 */
export function alwaysFilledPaths(object: KubeObject): Path[] {
  const kind = kindKeyOf(object);
  if (kind === CLAIM)
    return [
      ...(stringAt(object, 'spec.volumeName') === undefined ? [['spec', 'volumeName']] : []),
      ...(stringAt(object, 'spec.storageClassName') === undefined ? [['spec', 'storageClassName']] : []),
    ];
  if (kind === API_SERVICE) return isPlaceholderBundle(at(object, 'spec.caBundle')) ? [['spec', 'caBundle']] : [];
  if (!WEBHOOKS.includes(kind)) return [];
  return listAt(object, 'webhooks')
    .filter((webhook) => isPlaceholderBundle(at(webhook, 'clientConfig.caBundle')))
    .map((webhook) => ['webhooks', { name: at(webhook, 'name') }, 'clientConfig', 'caBundle']);
}

/** The places that others may take over. With `live`, a size is one only if it has grown. */
export function placeholderPaths(object: KubeObject, live?: KubeObject): Path[] {
  const kind = kindKeyOf(object);
  const byName = (step: string | number): Path[number] =>
    typeof step === 'number' ? { name: at(listAt(object, 'webhooks')[step], 'name') } : step;
  const empty = (WHEN_EMPTY.get(kind) ?? [])
    .flatMap((path) => locate(object, path))
    .filter((location) => isEmpty(valuesAt(object, location)[0]))
    .map((location) => location.map(byName));
  const size = SIZES.get(kind);
  const hasGrown = size && (!live || isSmaller(valuesAt(object, size)[0], valuesAt(live, size)[0]));
  return hasGrown ? [...empty, size] : empty;
}
