// The part of planning that only an app with hooks or charts needs, and so loads. Its methods are called in their order.

import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import { ApiError, ConnectionError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { ChartRender } from '../../objects/chart-render.ts';
import { CRD } from '../../objects/identity.ts';
import { resolveHooks } from '../desired/hooks.ts';
import type { ResolveContext } from '../desired/resolve.ts';
import { providerKeys } from '../desired/unserved-kinds.ts';
import type { DesiredObject, PreparedObject } from '../model/desired-object.ts';
import { isDeletion, isPost, type Hook, type HookGroup } from '../model/hook.ts';
import type { LiveObject } from '../model/live-object.ts';
import type { Step } from '../model/steps.ts';
import { componentOfRender, NO_RELEASES, type ReleaseIndex } from '../record/release-index.ts';
import { HookApply } from '../resource/hook-apply.ts';
import type { ResourceManager } from '../resource/manager.ts';
import type { ComputeRequest } from './compute-request.ts';
import { deletedComponents } from './delete-hooks.ts';
import { findTakeover, lingeringReleaseWarnings, type HelmTakeover } from './helm-takeover.ts';
import { groupsOf, planComponents, planDeletion, skippedHookWarnings, type ComponentChange } from './hooks.ts';
import type { ReleasePlan } from './release-plan.ts';
import { markGenerated, planRenders, rotatingHookWarnings } from './renders.ts';

interface ReleaseSource {
  readonly desired: ReadonlyMap<string, DesiredObject>;
  readonly hooks: readonly PreparedObject[];
  readonly renders: readonly ChartRender[];
}

export class ReleasePlanner {
  readonly hooks: readonly Hook[];
  readonly problems: Problem[] = [];
  readonly warnings: Problem[] = [];
  takeovers: readonly HelmTakeover[] = [];
  readonly #client: Client;
  readonly #request: ComputeRequest;
  readonly #context: ResolveContext;
  readonly #source: ReleaseSource;
  readonly #stored: ReleaseIndex;
  #changes: ComponentChange[] = [];

  constructor(client: Client, request: ComputeRequest, context: ResolveContext, source: ReleaseSource) {
    this.#client = client;
    this.#request = request;
    this.#context = context;
    this.#source = source;
    this.#stored = context.parent?.releases ?? NO_RELEASES;
    const definitions = [...source.desired.values()].filter(({ kind }) => kind === CRD);
    const otherDefinitions = [...definitions, ...(context.otherDefinitions ?? [])];
    const { hooks, problems } = resolveHooks(source.hooks, { ...context, otherDefinitions });
    for (const { desired } of hooks)
      desired.provider = providerKeys(desired.resource).find((key) => source.desired.has(key));
    this.hooks = hooks;
    this.problems.push(...problems);
  }

  /** Returns the objects that only a Helm release which is taken over declares. */
  async findTakeovers(): Promise<LiveObject[]> {
    const { app, policy } = this.#request;
    const { desired, renders } = this.#source;
    const isDeclared = (key: string): boolean => desired.has(key) || this.hooks.some((one) => one.desired.key === key);
    const adopting = renders.filter(({ key }) => policy.adopt === 'always' || this.#stored.renders[key]?.isAdopting);
    const request = { app, discovery: this.#context.discovery, isDeclared };
    const found = await Promise.all(adopting.map((render) => findTakeover(this.#client, request, render)));
    this.takeovers = found.filter((takeover) => takeover !== undefined);
    return this.takeovers.flatMap(({ leftovers }) => leftovers);
  }

  /** Returns the hooks that run before some of the members are written. */
  findChanges(found: ReadonlyMap<string, LiveObject>): Hook[] {
    const [{ parent }, isRollback] = [this.#context, this.#request.restoredRenders !== undefined];
    this.#changes = planComponents({ ...this.#source, hooks: this.hooks, parent, found, isRollback });
    const early = this.#groups().filter((group) => !isPost(group) && group.event !== 'on-failure');
    return early.flatMap(({ due }) => due);
  }

  /** `steps` gains what hooks and charts have to say about each. No hook can run in a namespace that `isTerminating`. */
  async finish(
    manager: ResourceManager,
    steps: Map<string, Step>,
    pruned: readonly LiveObject[],
    isTerminating: boolean,
  ): Promise<ReleasePlan> {
    const { policy, selection, restoredRenders, app } = this.#request;
    const { desired, renders } = this.#source;
    const stored = this.#stored;
    const declared = new Set([...desired.values(), ...this.hooks.map((hook) => hook.desired)].map(componentOf));
    const recorded = [...Object.keys(stored.components), ...Object.keys(stored.renders).map(componentOfRender)];
    const isInScope = (name: string): boolean => selection?.components.includes(name) ?? true;
    const undeclared = recorded.filter((name) => !declared.has(name) && isInScope(name));
    const leaving = new Set(policy.prune === 'keep' ? [] : undeclared);
    if (!isTerminating) await this.#planDeletions(leaving, steps.values(), pruned);

    const adopting = new Set(this.takeovers.map(({ key }) => key));
    const isDeclared = (name: string): boolean => declared.has(name);
    const charts = planRenders({ stored: stored.renders, renders, restored: restoredRenders, isDeclared, adopting });
    this.problems.push(...charts.problems);
    const warn = (warning: Problem): number => this.warnings.push(warning);
    if (renders.length > 0) for (const [key, step] of steps) steps.set(key, markGenerated(step, stored.renders, warn));

    const groups = this.#groups();
    this.warnings.push(...rotatingHookWarnings(groups, stored.renders));
    this.warnings.push(...lingeringReleaseWarnings(steps.values(), this.takeovers));
    this.warnings.push(...this.#changes.flatMap((change) => skippedHookWarnings(change, policy.hooks === 'skip')));
    await this.#check(manager, new HookApply(app, policy), groups, steps);
    const components = [
      ...Object.entries(stored.components).filter(([name]) => !declared.has(name)),
      ...this.#changes.map(({ component, progress }) => [component, progress] as const),
    ];
    const unstored = this.#changes.filter(({ progress }) => progress.hooks.pieces === 0);
    return {
      hooks: this.hooks,
      groups,
      renders,
      index: { components: Object.fromEntries(components), renders: charts.entries },
      attachments: new Map<string, unknown>([
        ...unstored.map(({ progress, hooks }) => [progress.hooks.id, hooks.map((one) => one.desired.object)] as const),
        ...renders.flatMap(({ key, id, record }) => (charts.entries[key]?.pieces ? [] : [[id, record] as const])),
      ]),
      covered: new Set([...declared, ...leaving]),
      leaving,
    };
  }

  #groups(): HookGroup[] {
    return this.#request.policy.hooks === 'skip' ? [] : this.#changes.flatMap(groupsOf);
  }

  async #planDeletions(
    names: ReadonlySet<string>,
    steps: Iterable<Step>,
    pruned: readonly LiveObject[],
  ): Promise<void> {
    const { policy } = this.#request;
    if (policy.prune !== 'delete' || names.size === 0) return;
    const reading = Object.entries(this.#stored.components)
      .filter(([name]) => names.has(name))
      .map(([name, last]) =>
        planDeletion(this.#client, this.#context, name, last).catch((error: unknown) =>
          policy.hooks === 'skip' && problemsOf(error)[0]?.code === 'DamagedData' ? [] : Promise.reject(error),
        ),
      );
    const departures = { leaving: (await Promise.all(reading)).flat(), declared: this.hooks, steps, pruned };
    this.#changes.push(...deletedComponents(departures, (warning) => this.warnings.push(warning)));
  }

  /** A hook with a member's name replaces that member, whose own step has settled whose it is. */
  async #check(
    manager: ResourceManager,
    strategy: HookApply,
    groups: readonly HookGroup[],
    steps: Map<string, Step>,
  ): Promise<void> {
    const dueIn = (some: readonly HookGroup[]): Set<DesiredObject> =>
      new Set(some.flatMap(({ due }) => due.map((hook) => hook.desired)));
    for (const { key } of dueIn(groups.filter(({ event }) => event.startsWith('pre-') && !isDeletion({ event })))) {
      const step = steps.get(key);
      if (step && !step.protectedBy) steps.set(key, afterHook(step));
    }
    const checks = [...dueIn(groups)].filter(({ key }) => !steps.has(key)).map((one) => manager.diff(strategy, one));
    for (const check of await Promise.allSettled(checks)) {
      const error: unknown = check.status === 'rejected' ? check.reason : undefined;
      // A failed connection or login is about the whole run, not about this hook.
      if (error instanceof TrueupError && !(error instanceof ApiError || error instanceof ConnectionError))
        this.problems.push(...error.problems);
      else if (error) throw error;
    }
  }
}

const componentOf = ({ component = '' }: DesiredObject): string => component;

function afterHook(step: Step): Step {
  const notes = [...(step.notes ?? []), 'a hook of the same name is created first'];
  return { ...step, action: step.action === 'unchanged' ? 'update' : step.action, notes, followsHook: true };
}
