import { getOrSet } from '../../../base/collections.ts';
import { tolerate } from '../../../kube/api-error.ts';
import type { Client } from '../../../kube/client.ts';
import { AUTOSCALERS } from '../../../kube/resource.ts';
import { stringAt } from '../../../objects/data/values.ts';
import { namedField } from '../../../objects/fields.ts';
import { kindKey, objectKey } from '../../../objects/identity.ts';
import type { KubeObject, ObjectRef } from '../../../objects/types.ts';

export const REPLICAS = namedField('spec', 'replicas');

const SCALER_KINDS = [kindKey(AUTOSCALERS), 'ScaledObject.keda.sh'];

/** Knows which workloads will be under an autoscaler once a run is done. It lists a namespace on first use. */
export class Autoscalers {
  readonly #desired: KubeObject[];
  readonly #pruned: ReadonlySet<string | undefined>;
  readonly #targetsByNamespace = new Map<string, Promise<Map<string, string>>>();

  /** `pruned` has the UIDs of the objects that the run deletes. */
  constructor(desired: Iterable<{ kind: string; object: KubeObject }> = [], pruned = new Set<string | undefined>()) {
    this.#desired = [...desired].filter(({ kind }) => SCALER_KINDS.includes(kind)).map(({ object }) => object);
    this.#pruned = pruned;
  }

  /** The kind and name of the workload's autoscaler, if it has one. */
  async of(client: Client, { kind, namespace, name }: ObjectRef): Promise<string | undefined> {
    if (!namespace) return undefined;
    const targets = await getOrSet(this.#targetsByNamespace, namespace, () => this.#targetsIn(client, namespace));
    return targets.get(`${kind}/${name}`);
  }

  async #targetsIn(client: Client, namespace: string): Promise<Map<string, string>> {
    const desired = this.#desired.filter(({ metadata }) => metadata.namespace === namespace);
    const declaredKeys = new Set(desired.map((object) => objectKey(object)));
    const live = await client.list(AUTOSCALERS, { namespace }).catch(tolerate(403, 404));
    const staying = (live?.items ?? []).filter(
      (object) => !declaredKeys.has(objectKey(object)) && !this.#pruned.has(object.metadata.uid),
    );
    return new Map(
      [...staying, ...desired].map((scaler) => [
        `${stringAt(scaler, 'spec.scaleTargetRef.kind') ?? 'Deployment'}/${stringAt(scaler, 'spec.scaleTargetRef.name')}`,
        `${scaler.kind} ${scaler.metadata.name}`,
      ]),
    );
  }
}
