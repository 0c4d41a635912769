// The object of one hook in the cluster: creating it for one run, and cleaning it up.

import { hash } from 'node:crypto';
import { TrueupError } from '../../../base/errors.ts';
import { at, mapAt, omit } from '../../../objects/data/values.ts';
import { hasGeneratedName, nameWithSuffix } from '../../../objects/generated-name.ts';
import type { DeletePolicy } from '../../../objects/hooks.ts';
import { CRD, refKey, refOf } from '../../../objects/identity.ts';
import { readinessOf } from '../../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { APP_ANNOTATION, HOOK_RUN_ANNOTATION, KEEP_ANNOTATION } from '../../../objects/well-known.ts';
import { runsOnce } from '../../desired/hooks.ts';
import { withResource } from '../../desired/resolve.ts';
import type { StayingObject } from '../../guards/deletion.ts';
import { appAnnotationOf, applySetOwner } from '../../guards/ownership.ts';
import type { App } from '../../model/app.ts';
import { problemAt, type DesiredObject } from '../../model/desired-object.ts';
import type { Hook } from '../../model/hook.ts';
import { candidateOf, type SkipReason } from '../../model/live-object.ts';
import type { Policy } from '../../model/policy.ts';
import { ConflictError } from '../../model/rejections.ts';
import { HookApply } from '../../resource/hook-apply.ts';
import { ResourceManager } from '../../resource/manager.ts';
import { CONFLICTS_BEFORE_RELAXING } from '../../resource/strategy.ts';
import { waitUntilGone } from '../../resource/wait-until-gone.ts';
import type { RunContext } from '../context.ts';
import { KindWaiter } from '../kind-waiter.ts';

const TTL = 'ttlSecondsAfterFinished';

export interface HookScope {
  readonly app: App;
  readonly policy: Pick<Policy, 'adopt' | 'allowDataLoss' | 'protectable'>;
  readonly digestKey: Buffer;
  /** The app's members, which no hook's deletion may take along. */
  readonly members: ReadonlyMap<string, StayingObject>;
}

/** A hook, as one run creates it. */
export interface HookInstance extends Hook {
  /** On its object, so that a run which resumes knows the object from a leftover. */
  readonly mark: string;
  readonly ttl: unknown;
}

/** `run` is the same for a run that resumes another, and so is a generated name. */
export function instanceOf(hook: Hook, app: App, run: string): HookInstance {
  const { desired } = hook;
  const { object } = desired;
  const mark = hash('sha256', `${run} ${desired.digest}`, 'hex').slice(0, 16);
  const annotations = {
    ...object.metadata.annotations,
    // Helm deletes a hook whatever its resource policy says, and a Job that stays could never run again.
    ...(runsOnce(hook) && object.metadata.annotations?.['helm.sh/resource-policy'] && { [KEEP_ANNOTATION]: 'false' }),
    [APP_ANNOTATION]: appAnnotationOf(app),
    [HOOK_RUN_ANNOTATION]: mark,
  };
  const name = hasGeneratedName(object) ? nameWithSuffix(object, mark) : object.metadata.name;
  // The TTL is set once the outcome is recorded. A Job that had gone by then would be run again.
  const ttl = desired.kind === 'Job.batch' ? at(object, `spec.${TTL}`) : undefined;
  const spec = ttl !== undefined && { spec: omit(mapAt(object, 'spec'), [TTL]) };
  const marked = { ...object, ...spec, metadata: { ...object.metadata, name, annotations } };
  return {
    ...hook,
    mark,
    ttl,
    desired: { ...desired, object: marked, ref: refOf(marked), key: refKey(refOf(marked)) },
  };
}

export class HookObjects {
  readonly #run: RunContext;
  readonly #scope: HookScope;
  readonly #manager: ResourceManager;
  readonly #strategy: HookApply;
  readonly #kinds: KindWaiter;

  constructor(run: RunContext, scope: HookScope) {
    const { app, policy, members } = scope;
    this.#run = run;
    this.#scope = scope;
    // A hook has no label to lose, so its UID alone says that it is still the one.
    const owner = { ...applySetOwner(app), owns: () => true };
    this.#manager = new ResourceManager(run.client, { policy, owner, staying: members });
    this.#strategy = new HookApply(app, policy);
    this.#kinds = new KindWaiter(run);
  }

  /** Creates the object, unless an earlier run has done so for the same change and it has not failed. */
  async ensure(hook: HookInstance): Promise<{ desired: DesiredObject; live: KubeObject }> {
    const desired = await this.#served(hook.desired);
    for (let conflicts = 0; ; conflicts++) {
      try {
        return { desired, live: await this.#ensure(hook, desired) };
      } catch (error) {
        if (!(error instanceof ConflictError) || conflicts >= CONFLICTS_BEFORE_RELAXING) throw error;
      }
    }
  }

  async #ensure(hook: HookInstance, desired: DesiredObject): Promise<KubeObject> {
    let live = await this.#run.client.get(desired.resource, desired.ref);
    if (live && isInstance(live, hook) && !['failed', 'terminating'].includes(readinessOf(live).state)) return live;
    if (live && !this.#scope.members.has(desired.key)) this.#strategy.checkIsReplaceable(desired, live);
    // Applied over its last run, a Job would not run again.
    const mustGo = runsOnce(hook) || hook.deletePolicies.includes('before-hook-creation');
    if (live && (mustGo || live.metadata.deletionTimestamp)) {
      const kept = await this.#delete(desired, live);
      if (kept && runsOnce(hook)) {
        const message = `is a hook that cannot run again: its last run must stay, since ${kept.message}`;
        throw new TrueupError(problemAt(desired, [], kept.code, message));
      }
      if (!kept) live = undefined;
    }
    const applied = await this.#manager.apply(this.#strategy, { action: live ? 'update' : 'create', desired, live });
    return ('response' in applied && applied.response?.body) || (live as KubeObject);
  }

  /** Deletes the object if its policy says so for this outcome. Doing this twice does no harm. */
  async cleanUp(hook: HookInstance, outcome: DeletePolicy): Promise<void> {
    const goes = hook.deletePolicies.includes(outcome);
    if (!goes && hook.ttl === undefined) return;
    const desired = await this.#served(hook.desired);
    const live = await this.#run.client.get(desired.resource, desired.ref, { metadataOnly: true });
    if (!live || !isInstance(live, hook)) return;
    if (goes) await this.#delete(desired, live);
    else await this.#manager.patch(desired.resource, live, { spec: { [TTL]: hook.ttl } }).catch(unlessGone);
  }

  /** Returns why the object stays, if it does. */
  async #delete({ resource, kind }: DesiredObject, live: KubeObject): Promise<SkipReason | undefined> {
    const candidate = candidateOf(resource, live);
    if (!live.metadata.deletionTimestamp) {
      if (kind === CRD) return { code: 'Kept', message: 'it is a CRD' };
      const deletion = await this.#manager.delete(candidate);
      if (deletion.state !== 'terminating') return deletion.state === 'kept' ? deletion.reason : undefined;
    }
    await waitUntilGone(this.#run.client, this.#run, candidate);
    return undefined;
  }

  async #served(desired: DesiredObject): Promise<DesiredObject> {
    if (desired.served) return desired;
    const { app, digestKey } = this.#scope;
    return withResource(desired, await this.#kinds.resourceFor(desired.resource, desired), app, digestKey);
  }
}

function isInstance({ metadata }: KubeObject, { mark }: HookInstance): boolean {
  return metadata.annotations?.[HOOK_RUN_ANNOTATION] === mark;
}

function unlessGone(error: unknown): void {
  if (!(error instanceof ConflictError)) throw error;
}
