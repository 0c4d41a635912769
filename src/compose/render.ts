// Runs a hook on objects from files, with no cluster.

import { describeRef, failOn, TrueupError, type Problem } from '../base/errors.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import { STANDARD_VERBS, type Resource } from '../kube/resource.ts';
import { isClusterScoped } from '../objects/cluster-scoped.ts';
import { at, stringAt } from '../objects/data/values.ts';
import { CRD, kindKey, kindKeyOf, pluralOf, refOf, splitApiVersion } from '../objects/identity.ts';
import { foldStringData } from '../objects/normalise.ts';
import { scrubberFor, type Scrub } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { FileTracker } from '../sources/index.ts';
import {
  invalidController,
  matchesParentRule,
  type ControllerDefinition,
  type HookContext,
  type ParentRule,
} from './definition.ts';
import { credentialIn } from './hooks/credentials.ts';
import { redactedProblems, redactedValue } from './hooks/redact.ts';
import { parseHookResponse, type HookResponse } from './hooks/response.ts';
import { loadControllers, type ControllerIo } from './load.ts';
import { desiredChildren } from './reconcile/desired.ts';
import { callCustomizeHook, matchesRelatedRule } from './related.ts';

/** Only the children may show a Secret's value. */
export interface RenderedParent extends HookResponse {
  readonly parent: KubeObject;
}

export interface RenderChildrenOptions {
  readonly io: ControllerIo;
  /** Gets the files' scrubber before any hook runs, for the errors that a hook leaves unhandled. */
  readonly onScrubber: (scrub: Scrub) => void;
  /** For the objects that name none. */
  readonly namespace: string;
  readonly finalizing: boolean;
  readonly hosts: HookContext['hosts'];
  readonly signal: AbortSignal;
}

const PLACEHOLDER_UID = '00000000-0000-0000-0000-000000000000';
/** The built-in kinds whose capitals cannot be derived from their plural. */
const COMPOUND_KINDS =
  'ConfigMap ServiceAccount PersistentVolume PersistentVolumeClaim ResourceQuota LimitRange PodTemplate ReplicationController Endpoints EndpointSlice StatefulSet DaemonSet ReplicaSet ControllerRevision CronJob HorizontalPodAutoscaler PodDisruptionBudget NetworkPolicy IngressClass StorageClass PriorityClass RuntimeClass ClusterRole RoleBinding ClusterRoleBinding CustomResourceDefinition MutatingWebhookConfiguration ValidatingWebhookConfiguration APIService';

/**
 * Calls the hook of each controller in the files for each object in them that it would handle. The other objects stand
 * for the children and related objects that the cluster would hold.
 */
export async function renderChildren(
  paths: readonly string[],
  options: RenderChildrenOptions,
): Promise<RenderedParent[]> {
  const { definitions, objects: written } = await loadControllers(paths, new FileTracker(), options.io);
  const known = [...written, ...definitions.flatMap(({ crds }) => crds)];
  const resolve = (rule: KindRule): Resource => resourceFor(rule, known);
  const objects = written.map((object) => {
    const { namespaced } = resolve({ ...object, resource: '' });
    const defaults = { uid: PLACEHOLDER_UID, generation: 1, ...(namespaced && { namespace: options.namespace }) };
    const placed = { ...object, metadata: { ...defaults, ...object.metadata } };
    if (kindKeyOf(placed) === 'Secret') foldStringData(placed);
    return placed;
  });
  const scrubInputs = scrubberFor(objects);
  options.onScrubber(scrubInputs);
  const rendered: RenderedParent[] = [];
  for (const definition of definitions) {
    const isParent = (object: KubeObject, rule: ParentRule): boolean =>
      kindKeyOf(object) === kindKey(resolve(rule)) && matchesParentRule(rule, object);
    for (const parent of objects.filter((object) => definition.parents.some((rule) => isParent(object, rule)))) {
      let scrub = scrubInputs;
      try {
        const { children, problems, ...said } = await renderOne(definition, parent, objects, resolve, options);
        scrub = scrubberFor([...objects, ...children]);
        failOn(problems);
        rendered.push({ ...(redactedValue(said, scrub) as typeof said), parent, children });
      } catch (error) {
        const problems = redactedProblems(error, scrub);
        throw new TrueupError(problems.map((problem) => ({ object: refOf(parent), ...problem })));
      }
    }
  }
  if (rendered.length > 0) return rendered;
  const kinds = definitions.flatMap(({ parents }) =>
    parents.map((rule) => `${resolve(rule).kind} in ${rule.apiVersion}`),
  );
  throw new TrueupError({
    code: 'NotFound',
    message: 'the files hold no parent that the controller handles',
    hint: `name a file with a ${kinds.join(' or ')}`,
  });
}

async function renderOne(
  definition: ControllerDefinition,
  parent: KubeObject,
  objects: readonly KubeObject[],
  resolve: (rule: KindRule) => Resource,
  { finalizing, hosts, signal }: RenderChildrenOptions,
): Promise<HookResponse & { problems: Problem[] }> {
  const ofKind = (kind: string): KubeObject[] =>
    objects.filter((object) => kindKeyOf(object) === kind && object !== parent);
  const named = (kind: string, namespace: string | undefined, name: string): KubeObject | undefined =>
    ofKind(kind).find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
  const credential: HookContext['credential'] = async (ref, key) => {
    const value = credentialIn(named(ref.kind, ref.namespace, ref.name), key);
    if (value !== undefined) return value;
    throw new TrueupError({
      code: 'NotFound',
      message: `the hook needs the key ${key} of ${describeRef({ ...ref, group: '' })}, which is in none of the files`,
    });
  };
  const hooks = definition.hooks({ signal, hosts, credential });
  const hook = finalizing ? hooks.finalize : hooks.sync;
  if (!hook)
    throw invalidController(`the controller ${definition.name} has no ${finalizing ? 'finalize' : 'sync'} hook`);

  const relatedRules = hooks.customize
    ? await callCustomizeHook(hooks.customize, parent, async (rule) => resolve(rule), signal)
    : [];
  const related = relatedRules.map((rule) => ({
    resource: rule.resource,
    objects: ofKind(kindKey(rule.resource)).filter((object) =>
      matchesRelatedRule(rule, object, (name) => named('Namespace', undefined, name)),
    ),
  }));
  const rules = definition.children.map((rule) => ({ ...rule, resource: resolve(rule) }));
  const isChild = (object: KubeObject): boolean =>
    object.metadata.ownerReferences?.some(({ name }) => name === parent.metadata.name) ??
    !related.some((group) => group.objects.includes(object));
  const children = rules.map(({ resource }) => ({ resource, objects: ofKind(kindKey(resource)).filter(isChild) }));
  const returned = await hook.call({ parent, children, related, finalizing }, signal);
  const response = parseHookResponse(returned, definition.kind, hook.isStrict);
  const { desired, unownable } = desiredChildren(definition, rules, parent, response.children);
  const problems = [...unownable, ...[...desired.values()].flatMap((child) => child.problems)];
  const accepted = [...desired.values()].map(({ object }) => object);
  return { ...response, problems, children: problems.length > 0 ? response.children : accepted };
}

/** With no server to ask, a kind is taken from a CRD or an object in the files, or else guessed from its plural. */
function resourceFor({ apiVersion, resource: plural, kind: given }: KindRule, known: readonly KubeObject[]): Resource {
  const groupVersion = splitApiVersion(apiVersion);
  const crd = known.find(
    (object) =>
      kindKeyOf(object) === CRD &&
      at(object, 'spec.group') === groupVersion.group &&
      (at(object, 'spec.names.plural') === plural || at(object, 'spec.names.kind') === given),
  );
  const singular = plural.replace(/ies$/, 'y').replace(/(ss)es$|s$/, '$1');
  const candidates = [...known.map(({ kind }) => kind), ...COMPOUND_KINDS.split(' ')];
  const kind =
    given ??
    stringAt(crd, 'spec.names.kind') ??
    candidates.find((other) => pluralOf(other) === plural) ??
    singular.replace(/^./, (first) => first.toUpperCase());
  const namespaced = crd
    ? at(crd, 'spec.scope') === 'Namespaced'
    : !isClusterScoped(kindKey({ ...groupVersion, kind }));
  return { ...groupVersion, kind, plural, namespaced, verbs: STANDARD_VERBS, hasStatus: true };
}
