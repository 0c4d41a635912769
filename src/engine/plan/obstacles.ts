// Finds the members that made the server refuse a change, and that the same run updates or prunes: an admission policy,
// a webhook, a quota, or the holder of a port. The change is then planned as unchecked, and is made after them.

import { groupBy, listSome } from '../../base/collections.ts';
import { describeRef, type ObjectRef } from '../../base/errors.ts';
import type { ApiError } from '../../kube/api-error.ts';
import { allocationsOf } from '../../objects/allocations.ts';
import { at, listAt, own, stringAt } from '../../objects/data/values.ts';
import { keyFor, kindKey, kindKeyOf, objectKey, parseRefKey, refKey } from '../../objects/identity.ts';
import { podTemplatePath } from '../../objects/pods.ts';
import { isWebhookConfiguration } from '../../objects/references.ts';
import type { KubeObject } from '../../objects/types.ts';
import { namespaceKey, type Dependencies } from '../desired/dependencies.ts';
import { isWrite } from '../model/changes.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';
import type { LiveObject } from '../model/live-object.ts';
import type { Deferral, Removal, Step } from '../model/steps.ts';
import type { LabelSearch } from './label-search.ts';
import type { PlanData } from './plan-data.ts';

const ADMISSION = 'admissionregistration.k8s.io';
const [POLICY, BINDING] = ['', 'Binding'].map((suffix) => `ValidatingAdmissionPolicy${suffix}.${ADMISSION}`) as [
  string,
  string,
];
/** These engines keep their policies as custom resources, and name them when they refuse. */
const POLICY_ENGINE = /(^|\.)(kyverno\.io|gatekeeper\.sh|kubewarden\.io)$/;

/** The kinds that decide what others may do. They are planned first, so that it is known whether their rules change. */
export function isAdmissionRule({ group, kind }: ObjectRef): boolean {
  return group === ADMISSION || POLICY_ENGINE.test(group) || kind === 'ResourceQuota' || kind === 'LimitRange';
}

export interface ObstaclesRequest {
  readonly desired: ReadonlyMap<string, DesiredObject>;
  readonly dependencies: Dependencies;
  readonly search: LabelSearch;
  /** The members that the run prunes, unless a guard keeps them. */
  readonly pruned: readonly LiveObject[];
  /** The steps that have been decided so far. */
  readonly steps: ReadonlyMap<string, Step>;
  /** For an object that has no step yet: whether its declaration or its live fields have changed. */
  readonly mayChange: (item: DesiredObject) => boolean;
}

export class Obstacles {
  readonly #request: ObstaclesRequest;
  readonly #pruned: ReadonlySet<string>;
  /** The webhook configurations and the Services that may be obstacles, whole and as they are now. */
  readonly #live: KubeObject[] = [];
  #byKind: Map<string, ObjectRef[]> | undefined;

  private constructor(request: ObstaclesRequest) {
    this.#request = request;
    this.#pruned = new Set(request.pruned.map(({ key }) => key));
  }

  /** Metadata names neither a webhook nor a port. Most plans have no such object to read. */
  static async read(request: ObstaclesRequest): Promise<Obstacles> {
    const obstacles = new Obstacles(request);
    const { desired, search, pruned, mayChange } = request;
    const changing = [...desired.values()].filter(
      (item) => (item.kind === 'Service' || isWebhookConfiguration(item.kind)) && mayChange(item),
    );
    const claimants = changing.filter(({ kind, object }) => kind === 'Service' && allocationsOf(object).length > 0);
    const wanted = [...pruned, ...changing.flatMap(({ key }) => search.found.get(key) ?? [])].filter(
      ({ key, resource }) =>
        kindKey(resource) === 'Service'
          ? claimants.some((other) => other.key !== key)
          : isWebhookConfiguration(kindKey(resource)),
    );
    const readings = [...groupBy(wanted, ({ resource }) => resource)].map(([resource, ofKind]) =>
      search.readWhole(
        resource,
        ofKind.map(({ object }) => object.metadata),
      ),
    );
    for (const object of (await Promise.all(readings)).flat()) obstacles.#live.push(object);
    return obstacles;
  }

  /** `object` is what would be written; a deletion has none. */
  deferralFor(ref: ObjectRef, rejection: ApiError, object?: KubeObject): Deferral | undefined {
    return this.#deferral(ref, this.#suspects(ref, rejection, object));
  }

  /** A dry run does not see that an address is taken, and a Service in a new Namespace gets none. */
  withHeldAllocations(step: Step): Step {
    const { desired, action, blocked } = step;
    if (desired.kind !== 'Service' || blocked || !isWrite(action)) return step;
    const deferral = this.#deferral(desired.ref, this.#holdersOf(desired.object));
    if (!deferral?.obstacles) return step;
    const { reason, obstacles } = deferral;
    const message = `its address or port is already allocated to ${listSome(obstacles.map((key) => describeRef(parseRefKey(key))))}`;
    return {
      ...step,
      unchecked: reason,
      blocked: { obstacles, problems: [problemAt(desired, ['spec'], 'Rejected', message)] },
    };
  }

  #deferral(ref: ObjectRef, suspects: readonly string[]): Deferral | undefined {
    const obstacles = [...new Set(suspects)].filter((key) => key !== refKey(ref) && this.#isChanged(key));
    if (obstacles.length === 0) return undefined;
    const changes = obstacles.map(
      (key) => `${this.#pruned.has(key) ? 'prunes' : 'writes'} ${describeRef(parseRefKey(key))}`,
    );
    return { reason: `the server refuses it for now, so this run first ${listSome(changes)}`, obstacles };
  }

  #suspects(ref: ObjectRef, rejection: ApiError, object: KubeObject | undefined): string[] {
    const { message, status, isDenial, unreachableWebhook } = rejection;
    if (unreachableWebhook) return this.#behindWebhook(unreachableWebhook, () => true);
    if (object && message.includes('already allocated')) return this.#holdersOf(object);
    if (!isDenial && status !== 403) return [];
    const words = new Set(message.match(/[a-z0-9]([\w./-]*\w)?/gi));
    const isNamed = ({ namespace, name }: ObjectRef): boolean => words.has(name) || words.has(`${namespace}/${name}`);
    // A webhook that keeps hosts unique says who has the host, and so does the check for a second default class.
    const rivals = message.includes('already') ? this.#members(kindKey(ref), isNamed) : [];
    if (isDenial) return [...rivals, ...this.#behindDenial(ref, message, isNamed)];
    const limits = /quota|usage per|ratio per/.test(message) ? ['ResourceQuota', 'LimitRange'] : [];
    return [...rivals, ...limits.flatMap((kind) => this.#members(kind, (one) => one.namespace === ref.namespace))];
  }

  #behindDenial(ref: ObjectRef, message: string, isNamed: (other: ObjectRef) => boolean): string[] {
    const [, policy, binding = ''] =
      /ValidatingAdmissionPolicy '([^']+)'(?: with binding '([^']+)')?/.exec(message) ?? [];
    const [, webhook = ''] = /admission webhook "([^"]+)"/.exec(message) ?? [];
    const isException = ({ kind }: ObjectRef): boolean => kind === 'PolicyException' && webhook.includes('kyverno');
    const enginePolicies = [...this.#kinds().keys()]
      .filter((kind) => POLICY_ENGINE.test(kind))
      .flatMap((kind) => this.#members(kind, (one) => isNamed(one) || isException(one)));
    // New labels may take the Namespace out of a rule's reach.
    const namespace = namespaceKey(ref.namespace);
    const isExisting = ['update', 'adopt'].includes(this.#request.steps.get(namespace)?.action ?? '');
    return [
      ...(policy ? this.#behindPolicy(policy, binding) : this.#behindWebhook(webhook, podTemplatePath)),
      ...enginePolicies,
      ...(isExisting ? [namespace] : []),
    ];
  }

  /** The policy, its binding, and the parameters that the two name. */
  #behindPolicy(policyName: string, bindingName: string): string[] {
    const keys = [keyFor(POLICY, '', policyName), keyFor(BINDING, '', bindingName)];
    const [policy, binding] = keys.map((key) => this.#request.desired.get(key)?.object);
    const { apiVersion, kind } = Object(at(policy, 'spec.paramKind')) as Record<string, string | undefined>;
    const name = stringAt(binding, 'spec.paramRef.name');
    const params =
      kind && apiVersion ? this.#members(kindKeyOf({ apiVersion, kind }), (one) => !name || one.name === name) : [];
    return [...keys, ...params];
  }

  /** The configurations that have the webhook, and the objects of these kinds that serve it. */
  #behindWebhook(name: string, servesIt: (kind: string) => unknown): string[] {
    const { desired, dependencies } = this.#request;
    const hasIt = (object: KubeObject): boolean =>
      listAt(object, 'webhooks').some((webhook) => own(webhook, 'name') === name);
    const declared = [...desired.values()].filter(({ kind, object }) => isWebhookConfiguration(kind) && hasIt(object));
    const backends = declared
      .flatMap((item) => dependencies.needsOf(item))
      .filter((key) => servesIt(kindKey(parseRefKey(key))));
    return [...this.#live.filter(hasIt).map(objectKey), ...backends];
  }

  /** The Services that hold a port or an address that `service` asks for, and will not hold it afterwards. */
  #holdersOf(service: KubeObject): string[] {
    const wanted = new Set(allocationsOf(service));
    const holds = (one: KubeObject | undefined): boolean =>
      Boolean(one && allocationsOf(one).some((value) => wanted.has(value)));
    return this.#live
      .filter(holds)
      .map(objectKey)
      .filter((key) => !holds(this.#request.desired.get(key)?.object));
  }

  /** Whether the run prunes the member, or changes more of it than a version's label. */
  #isChanged(key: string): boolean {
    const { desired, steps, mayChange } = this.#request;
    const [item, step] = [desired.get(key), steps.get(key)];
    if (!item) return this.#pruned.has(key);
    if (!step || !(isAdmissionRule(item.ref) || item.kind === 'Namespace')) return mayChange(item);
    const section = item.kind === 'Namespace' ? /^metadata\.labels/ : /^(?!metadata)/;
    return (
      step.action === 'create' || (isWrite(step.action) && (step.fields ?? []).some(({ path }) => section.test(path)))
    );
  }

  #members(kind: string, isWanted: (ref: ObjectRef) => boolean): string[] {
    return (this.#kinds().get(kind) ?? []).filter(isWanted).map(({ namespace, name }) => keyFor(kind, namespace, name));
  }

  #kinds(): Map<string, ObjectRef[]> {
    return (this.#byKind ??= groupBy([...this.#request.desired.keys(), ...this.#pruned].map(parseRefKey), kindKey));
  }
}

/** A guard or a filter may have spared every obstacle of a change, or two may wait for each other. The refusal then stands. */
export function withLastingObstacles(data: PlanData): PlanData {
  const { steps, removals, policy } = data;
  if (![...steps.values(), ...removals].some(({ blocked }) => blocked)) return data;
  const deleted = new Set(
    removals.flatMap(({ key, action, followsWait }) => (action === 'delete' && !followsWait ? key : [])),
  );
  const isClearedFor = (key: string, obstacle: string): boolean => {
    const { action = 'unchanged', blocked, desired } = steps.get(obstacle) ?? {};
    const isSwap =
      desired?.kind === 'Service' && steps.get(key)?.desired.kind === 'Service' && blocked?.obstacles.includes(key);
    return deleted.has(obstacle) || (isWrite(action) && !isSwap);
  };
  const settled = <Change extends Step | Removal>(key: string, change: Change): Change =>
    !change.blocked || change.blocked.obstacles.some((obstacle) => isClearedFor(key, obstacle))
      ? change
      : { ...change, blocked: undefined, unchecked: undefined, problems: change.blocked.problems };
  const after = new Map([...steps].map(([key, step]) => [key, settled(key, step)]));
  const refusals = [...after].flatMap(([key, step]) => (step === steps.get(key) ? [] : (step.problems ?? [])));
  return {
    ...data,
    steps: after,
    removals: removals.map((removal) => settled(removal.key, removal)),
    problems: [...data.problems, ...(policy.onRejection === 'fail-plan' ? refusals : [])],
  };
}
