// The status of a controller's or a hub's own object holds only while the process that wrote it runs.

import { getOrSet } from '../../base/collections.ts';
import { messageOf } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { checkLease } from '../../kube/heartbeat.ts';
import { stringAt } from '../../objects/data/values.ts';
import { kindKeyOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';

/** The kinds whose `status.lease` names their leader's Lease. */
const KINDS = [
  'CompositeController.metacontroller.k8s.io',
  'DecoratorController.metacontroller.k8s.io',
  'Cluster.trueup.dev',
];

export interface StaleStatus {
  /** `unknown`: the Lease may not be read. */
  readonly state: 'failed' | 'unknown';
  readonly message: string;
}

/** Asks about each Lease once. */
export class ControllerLeases {
  readonly #client: Client;
  readonly #answers = new Map<string, Promise<StaleStatus | undefined>>();

  constructor(client: Client) {
    this.#client = client;
  }

  /** Undefined if the object's status can be believed. */
  async check(object: KubeObject): Promise<StaleStatus | undefined> {
    if (!KINDS.includes(kindKeyOf(object))) return undefined;
    const [namespace, name] = [stringAt(object, 'status.lease.namespace'), stringAt(object, 'status.lease.name')];
    if (!namespace || !name) return undefined;
    return getOrSet(this.#answers, `${namespace}/${name}`, async () => {
      try {
        if ((await checkLease(this.#client, { namespace, name })).isRenewed) return undefined;
        return {
          state: 'failed',
          message: `its process is not running: nothing renews the Lease ${namespace}/${name}`,
        };
      } catch (error) {
        tolerate(403)(error);
        return { state: 'unknown', message: `its process may not be running: ${messageOf(error)}` };
      }
    });
  }
}
