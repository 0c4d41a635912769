// Writes a hook's object. It gets the app's annotation but not its label, so it is no member and is never pruned.

import { backoff } from '../../base/clock.ts';
import { ApiError, rejectionOf } from '../../kube/api-error.ts';
import type { ApiResponse } from '../../kube/rest-client.ts';
import { NEVER_STORED } from '../../kube/writer.ts';
import { hookSpecOf } from '../../objects/hooks.ts';
import { isContainer } from '../../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { AlreadyOwnedError, isOurs, otherOwnerOf } from '../guards/ownership.ts';
import type { App } from '../model/app.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';
import type { Policy } from '../model/policy.ts';
import { InvalidObjectError, rejectedError } from '../model/rejections.ts';
import { sendApply } from './server-side/apply-request.ts';
import { proveValid } from './server-side/replacement.ts';
import { CACHE_DELAY, type Attempt, type Strategy, type StrategyContext, type WriteStep } from './strategy.ts';

export interface HookStep extends WriteStep {
  readonly action: 'create' | 'update';
  readonly desired: DesiredObject;
}

export class HookApply implements Strategy<DesiredObject, HookStep> {
  readonly #app: App;
  readonly #policy: Pick<Policy, 'adopt'>;

  constructor(app: App, policy: Pick<Policy, 'adopt'>) {
    this.#app = app;
    this.#policy = policy;
  }

  /** Refuses only what no earlier step of the run could cure: a taken name, an invalid object, or a lack of rights. */
  async diff({ writer }: StrategyContext, desired: DesiredObject): Promise<HookStep> {
    if (!desired.served) return { action: 'create', desired };
    const live = await writer.get(desired.resource, desired.ref);
    if (live) this.checkIsReplaceable(desired, live);
    const { resource, object } = desired;
    const client = writer.with({ retryTimeout: 0 });
    const rejection = await proveValid(client, resource, object, live ?? object).catch(rejectionOf);
    if (rejection instanceof ApiError) {
      const error = rejectedError(rejection, desired, live);
      // The run may be about to upgrade a custom resource's CRD.
      const isInvalid = error instanceof InvalidObjectError && !desired.provider;
      if (isInvalid || / cannot \w+ resource /.test(rejection.message)) throw error;
    }
    return { action: live ? 'update' : 'create', desired, live };
  }

  /** Helm deletes whatever has a hook's name. Here it must be the app's own, or have been a hook itself. */
  checkIsReplaceable(desired: DesiredObject, live: KubeObject): void {
    const { metadata } = live;
    if (this.#policy.adopt === 'always' || isContainer(desired.kind) || isOurs(metadata, this.#app, undefined)) return;
    const owner = otherOwnerOf(metadata, this.#app);
    if (!owner && hookSpecOf(live)) return;
    const message = `is a hook, and would replace an object that ${owner ? `belongs to ${owner}` : 'is not a hook'}`;
    throw new AlreadyOwnedError(problemAt(desired, [], 'AlreadyOwned', message, 'allow adoption to take it over'));
  }

  write({ writer }: StrategyContext, { desired, live }: HookStep): Promise<ApiResponse<KubeObject>> {
    const { object, resource } = desired;
    const precondition: Partial<ObjectMeta> = live ? { uid: live.metadata.uid } : { resourceVersion: NEVER_STORED };
    return sendApply(writer, resource, { ...object, metadata: { ...object.metadata, ...precondition } });
  }

  /** The hook before this one may have created its ServiceAccount or its role a moment ago. */
  async retry(
    { writer: { clock, signal } }: StrategyContext,
    step: HookStep,
    { status, message }: ApiError,
    { failures, failingSince = 0 }: Attempt<HookStep>,
  ): Promise<HookStep | undefined> {
    const isStale =
      [403, 404].includes(status) && /not found|was found|could not find|not currently held/.test(message);
    if (!isStale || step.live || clock.now() - failingSince >= CACHE_DELAY) return undefined;
    await clock.sleep(backoff(failures, 20, 1000), signal);
    return step;
  }
}
