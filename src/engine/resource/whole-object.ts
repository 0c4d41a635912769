// For an object that has one author, and of which nothing that others have added may stay.

import type { ApiResponse } from '../../kube/rest-client.ts';
import { NEVER_STORED } from '../../kube/writer.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Strategy, StrategyContext, WriteStep } from './strategy.ts';

type WholeObjectInput = Pick<WriteStep, 'desired' | 'live'>;

/** The caller has found that the object differs. A conflict is left to it too. */
export class WholeObjectStrategy implements Strategy<WholeObjectInput, WriteStep> {
  async diff(_context: StrategyContext, input: WholeObjectInput): Promise<WriteStep> {
    return { ...input, action: input.live ? 'update' : 'create' };
  }

  write(
    { writer }: StrategyContext,
    { desired: { resource, object }, live }: WriteStep,
  ): Promise<ApiResponse<KubeObject>> {
    const { uid, resourceVersion = NEVER_STORED } = live?.metadata ?? {};
    const conditional = { ...object, metadata: { ...object.metadata, uid, resourceVersion } };
    // RBAC can limit an apply that creates to one name, which it cannot do for a POST.
    return live ? writer.update(resource, conditional) : writer.apply(resource, conditional);
  }
}
